//! An exact sum of floats, or of their squares, as a long fixed-point number.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::leading::Leading;
use super::total::Float;
use crate::collective::{fits_registers, steps};
use crate::math::{divide_by, exponent_field, opaque, pow2, rarely, signed_shift};

/// Bits from one bin of a [table](crate::fold::Table) to the next. A bin takes 24 bits of a term at
/// once, wherever among those they start.
pub(super) const BIN_BITS: u32 = 12;

/// A float whose values, or their `SQUARES`, an [`Accumulator`] can add.
pub trait Term<const SQUARES: bool>: Float {
    /// Digits for every bit that a term can touch, and 55 more for the count.
    type Digits: Pod + Send + Sync + AsRef<[i64]> + AsMut<[i64]>;
}

impl Term<false> for f32 {
    type Digits = [i64; 11];
}

impl Term<true> for f32 {
    type Digits = [i64; 20];
}

impl Term<false> for f64 {
    type Digits = [i64; 42];
}

impl Term<true> for f64 {
    type Digits = [i64; 82];
}

/// A whole number of the smallest `V`s, or of their squares.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Accumulator<V: Term<SQUARES>, const SQUARES: bool> {
    /// Least first, each with a sign. Carries wait in the spare bits.
    pub digits: V::Digits,
    /// The sum of the terms that are not finite.
    pub non_finite: f64,
    /// NaNs left out.
    pub skipped: u64,
}

// SAFETY: every field is plain data made of 8-byte words, so there is no padding.
unsafe impl<V: Term<SQUARES>, const SQUARES: bool> Zeroable for Accumulator<V, SQUARES> {}
// SAFETY: as above.
unsafe impl<V: Term<SQUARES>, const SQUARES: bool> Pod for Accumulator<V, SQUARES> {}

impl<V: Term<SQUARES>, const SQUARES: bool> Accumulator<V, SQUARES> {
    const IS_LONG: bool = size_of::<V>() == 8;
    pub(super) const DIGITS: usize = size_of::<V::Digits>() / 8;
    /// Bits in a digit. One of 31 fits an `i32` with its sign, and has room for 2^31 terms between
    /// merges. One of 52 keeps the state short, and must carry every few hundred.
    const BITS: u32 = if Self::IS_LONG { 52 } else { 31 };
    const MASK: i64 = (1 << Self::BITS) - 1;
    /// The exponent of the lowest bit.
    pub(super) const UNIT: i32 =
        if Self::IS_LONG { -1074 } else { -149 } * if SQUARES { 2 } else { 1 };
    /// Registers cannot be indexed, so code for them must treat every digit alike.
    const IN_REGISTERS: bool = cfg!(target_arch = "nvptx64") && fits_registers(size_of::<Self>());

    /// Adds up to 16 `values`, or their squares, to digits that are kept elsewhere. `add(digit, amount)`
    /// returns the new total.
    #[inline(always)]
    pub(super) fn add_outside(&mut self, values: &[V], mut add: impl FnMut(u32, i64) -> i64) {
        // Finite values cannot overflow this. Any other spoils only digits, which then mean nothing.
        let scaled = values.iter().map(|&value| value.abs_if(SQUARES) * V::from(pow2(-5) as f32));
        let probe = scaled.fold(V::ZERO, |sum, value| sum + value);
        if probe.mantissa_and_field().1 == V::INFINITE_FIELD {
            rarely();
            self.non_finite += probe.to_f64();
        }
        let power = if SQUARES { 2 } else { 1 };
        // The last share takes all the bits that are left: at most 54.
        let shares = power + u32::from(Self::IS_LONG);
        for value in values {
            let ((mantissa, field), is_negative) =
                (value.mantissa_and_field(), !SQUARES && value.has_minus());
            let (first, shift) = divide_by((field.max(1) - 1) * power, Self::BITS);
            let magnitude = u128::from(mantissa).pow(power);
            for offset in 0..shares {
                let bits = match offset {
                    0 => (magnitude as u64) << shift,
                    _ if SQUARES && Self::IS_LONG => {
                        (magnitude >> (offset * Self::BITS - shift)) as u64
                    }
                    _ => magnitude as u64 >> (Self::BITS - shift),
                };
                let share =
                    if offset + 1 == shares { bits as i64 } else { bits as i64 & Self::MASK };
                let amount = match shares {
                    1 => signed_shift(mantissa as u32, shift, is_negative),
                    _ => {
                        if is_negative {
                            -share
                        } else {
                            share
                        }
                    }
                };
                let total = add(first + offset, amount);
                if ((total >> 32) as u32).wrapping_add(1 << 29) >= 1 << 30 {
                    rarely();
                    add(first + offset, -(total & !Self::MASK));
                    add(first + offset + 1, total >> Self::BITS);
                }
            }
        }
    }

    /// Adds `value`, or its square.
    #[inline(always)]
    pub fn add(&mut self, value: V) {
        let (mut mantissa, field) = value.mantissa_and_field();
        if field == V::INFINITE_FIELD {
            self.non_finite += value.abs_if(SQUARES).to_f64();
            mantissa = 0;
        }
        let exponent = (field.max(1) - 1).min(V::INFINITE_FIELD - 2);
        match (Self::IS_LONG, SQUARES) {
            (true, true) => self.add_long(u128::from(mantissa).pow(2), 2 * exponent, false),
            (true, false) => self.add_long(mantissa.into(), exponent, value.has_minus()),
            (false, true) => self.add_short::<3>(mantissa * mantissa, 2 * exponent, false),
            (false, false) => self.add_short::<2>(mantissa, exponent, value.has_minus()),
        }
    }

    /// Whether `sum` is finite, and has digits above it for [`add_sum`](Self::add_sum) to touch.
    #[inline(always)]
    pub fn takes_sum(sum: f64) -> bool {
        let digits_below = (Self::DIGITS - if Self::IS_LONG { 1 } else { 2 }) as i32;
        exponent_field(sum) < (digits_below * Self::BITS as i32 + Self::UNIT + 1075).min(0x7ff)
    }

    /// Adds a finite sum of some terms.
    #[inline(always)]
    pub fn add_sum(&mut self, sum: f64) {
        if sum == 0.0 {
            return;
        }
        let exponent = exponent_field(sum).max(1) - 1075 - Self::UNIT;
        // Any bits below the lowest are zero.
        let mantissa = sum.mantissa_and_field().0 >> (-exponent).max(0);
        match Self::IS_LONG {
            true => self.add_long(mantissa.into(), exponent.max(0) as u32, sum < 0.0),
            false => self.add_short::<3>(mantissa, exponent.max(0) as u32, sum < 0.0),
        }
    }

    /// The sum of `amount(bin) << bin * BIN_BITS` over so many `bins`, in units of the lowest bit.
    #[inline(always)]
    pub(super) fn of_bins(bins: u32, amount: impl Fn(u32) -> i64) -> Self {
        let mut total = Self::zeroed();
        let span = if Self::IS_LONG { 2 } else { 3 };
        for bin in 0..steps::<Self>(bins as usize) as u32 {
            let (first, shift) = (bin * BIN_BITS / Self::BITS, bin * BIN_BITS % Self::BITS);
            // The limit changes nothing, but that the compiler sees the digits to exist.
            let (first, amount) =
                ((first as usize).min(Self::DIGITS - span), i128::from(amount(bin)) << shift);
            for offset in 0..span {
                let share = (amount >> (offset as u32 * Self::BITS)) as i64;
                total.digits.as_mut()[first + offset] +=
                    if offset + 1 == span { share } else { share & Self::MASK };
            }
        }
        total.add_digits(|_| 0);
        total
    }

    /// Adds or subtracts `magnitude << exponent`, which touches at most `SPAN` digits of 31 bits.
    #[inline(always)]
    fn add_short<const SPAN: usize>(&mut self, magnitude: u64, exponent: u32, is_negative: bool) {
        let (first, shift) = ((exponent / Self::BITS) as usize, exponent % Self::BITS);
        let digit = |offset: usize| {
            let bits = if offset == 0 {
                magnitude << shift
            } else {
                magnitude >> (offset as u32 * Self::BITS - shift)
            };
            let digit = (bits as i64 & Self::MASK) as i32;
            if is_negative { -digit } else { digit }
        };
        let digits = self.digits.as_mut();
        if Self::IN_REGISTERS {
            // Every digit that a single term can reach adds its share or zero.
            let last_first = (253 * if SQUARES { 2 } else { 1 } / Self::BITS) as usize;
            for (index, total) in digits[..last_first + SPAN].iter_mut().enumerate() {
                let mut share = 0;
                for offset in 0..SPAN {
                    if index >= offset && index - offset <= last_first && first == index - offset {
                        share = digit(offset);
                    }
                }
                *total += i64::from(share);
            }
        } else {
            for offset in 0..SPAN {
                digits[first + offset] += i64::from(digit(offset));
            }
        }
    }

    /// As [`add_short`](Self::add_short), for digits of 52 bits.
    #[inline(always)]
    fn add_long(&mut self, magnitude: u128, exponent: u32, is_negative: bool) {
        let (first, shift) = ((exponent / Self::BITS) as usize, exponent % Self::BITS);
        // The limit changes nothing, but that the compiler sees the digits to exist.
        let first = (opaque(first as u32) as usize).min(Self::DIGITS - if SQUARES { 3 } else { 2 });
        let above = magnitude >> (Self::BITS - shift);
        let shares = [
            ((magnitude as u64) << shift) as i64 & Self::MASK,
            above as i64 & Self::MASK,
            (above >> Self::BITS) as i64,
        ];
        let mut is_full = false;
        for (offset, share) in shares.into_iter().enumerate().take(if SQUARES { 3 } else { 2 }) {
            let total = &mut self.digits.as_mut()[first + offset];
            *total += if is_negative { -share } else { share };
            is_full |= total.unsigned_abs() >> 61 != 0;
        }
        if is_full {
            rarely();
            self.add_digits(|_| 0);
        }
    }

    /// Adds all that `other` holds.
    #[inline(always)]
    pub fn add_all(&mut self, other: &Self) {
        self.add_digits(|index| other.digits.as_ref()[index]);
        self.non_finite += other.non_finite;
        self.skipped += other.skipped;
    }

    /// Adds those of up to 31 other threads, as [`Fold::merge_digits`](crate::fold::Fold::merge_digits)
    /// meets them. Each digit is read and written once, which is what a long one's time goes in.
    #[inline(always)]
    pub(super) fn add_partners(&mut self, steps: u32, partner: impl Fn(u64, u32) -> u64) {
        let of_all =
            |own: u64| (0..steps).fold(own, |sum, step| sum.wrapping_add(partner(sum, step)));
        let mut from_below = 0;
        for (index, digit) in self.digits.as_mut()[..crate::collective::steps::<Self>(Self::DIGITS)]
            .iter_mut()
            .enumerate()
        {
            let carry = if index + 1 == Self::DIGITS {
                0
            } else {
                (*digit + (1 << (Self::BITS - 1))) >> Self::BITS
            };
            (*digit, from_below) =
                (of_all((*digit - (carry << Self::BITS) + from_below) as u64) as i64, carry);
        }
        self.skipped = of_all(self.skipped);
        for step in 0..steps {
            self.non_finite += f64::from_bits(partner(self.non_finite.to_bits(), step));
        }
    }

    /// Adds a number digit by digit, and passes each carry up one place. Carries are rounded to
    /// nearest, so that the digits above a total are zero whatever its sign.
    #[inline(always)]
    pub(super) fn add_digits(&mut self, other: impl Fn(usize) -> i64) {
        let (digits, mut from_below) = (self.digits.as_mut(), 0);
        for (index, digit) in digits[..steps::<Self>(Self::DIGITS - 1)].iter_mut().enumerate() {
            let sum = *digit + other(index);
            let carry = (sum + (1 << (Self::BITS - 1))) >> Self::BITS;
            (*digit, from_below) = (sum - (carry << Self::BITS) + from_below, carry);
        }
        digits[Self::DIGITS - 1] += other(Self::DIGITS - 1) + from_below;
    }

    /// Digits outside these are zero, even once the carries have gone up.
    #[inline(always)]
    fn span(&self) -> Range<usize> {
        if Self::IN_REGISTERS {
            return 0..Self::DIGITS;
        }
        let digits = &self.digits.as_ref()[..steps::<Self>(Self::DIGITS)];
        let start = digits.iter().position(|&digit| digit != 0).unwrap_or(digits.len());
        let last = digits[start..].iter().rposition(|&digit| digit != 0).unwrap_or(0);
        start..Self::DIGITS.min(start + last + 3)
    }

    /// The first bits of the sum of the finite terms, unless that is zero. One that never `has_signs` takes less time.
    #[inline(always)]
    pub(super) fn leading(&self, has_signs: bool) -> Option<Leading> {
        let (span, digits) = (self.span(), self.digits.as_ref());
        let carried = |carry: i64, index: usize| (carry + digits[index]) >> Self::BITS;
        let is_negative = has_signs && span.clone().fold(0, carried) < 0;
        // The magnitude's highest digit that is not zero, those below it, and whether any lower is not zero.
        let (mut window, mut is_inexact, mut highest) = ([0_u64; 5], false, 0);
        let (mut recent, mut any_dropped, mut carry) = ([0_u64; 5], false, 0);
        for index in span {
            let sum = carry + if is_negative { -digits[index] } else { digits[index] };
            carry = sum >> Self::BITS;
            any_dropped |= recent[4] != 0;
            recent = [(sum & Self::MASK) as u64, recent[0], recent[1], recent[2], recent[3]];
            if recent[0] != 0 {
                (window, is_inexact, highest) = (recent, any_dropped, index as i32);
            }
        }
        let exponent = Self::UNIT + highest * Self::BITS as i32;
        (window[0] != 0).then(|| Leading::of(window, Self::BITS, exponent, is_inexact, is_negative))
    }
}

impl Accumulator<f32, true> {
    /// Adds `a * b`, which has the range of a square.
    #[inline(always)]
    pub(super) fn add_product(&mut self, a: f32, b: f32) {
        let ((first, field), (second, other)) = (a.mantissa_and_field(), b.mantissa_and_field());
        if field.max(other) == f32::INFINITE_FIELD {
            rarely();
            self.non_finite += f64::from(a) * f64::from(b);
        } else {
            let exponent = field.max(1) + other.max(1) - 2;
            self.add_short::<3>(first * second, exponent, a.has_minus() != b.has_minus());
        }
    }
}
