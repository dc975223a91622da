//! Exact sums of floats of up to 32 bits, or of their squares, in fixed point. This is the slow
//! path behind a [`Bracket`](super::bracket::Bracket), and the state of a partial result.

use core::cmp::Ordering;
use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use super::total::{Mean, TotalParams};
use super::verdict::{Evidence, decide, precise_mean};
use crate::element::Element;
use crate::fold::{Count, Fold, Kernels, Positions, fill_nans};
use crate::math::{fma, pow2};
use crate::number::Number;
use crate::options::Options;

/// Bits in a digit, which with its sign fits an `i32`.
pub const DIGIT_BITS: u32 = 31;
const DIGIT_MASK: i64 = (1 << DIGIT_BITS) - 1;
/// Digits for the 277 bits that an `f32` can touch, and 55 for the count.
pub const SUM_DIGITS: usize = 11;
/// Digits for the 554 bits that its square can touch, and 55 for the count.
pub const SQUARE_DIGITS: usize = 20;

/// A whole number of the smallest `f32`s, or of their squares.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Accumulator<const DIGITS: usize> {
    /// Least first. Carries wait in the spare bits, which have room for 2^31 elements between merges.
    pub digits: [i64; DIGITS],
    /// The sum of the elements that are not finite.
    pub non_finite: f64,
    /// NaNs left out.
    pub skipped: u64,
}

// SAFETY: every field is plain data of alignment 8, so there is no padding.
unsafe impl<const DIGITS: usize> Zeroable for Accumulator<DIGITS> {}
// SAFETY: as above.
unsafe impl<const DIGITS: usize> Pod for Accumulator<DIGITS> {}

impl<const DIGITS: usize> Accumulator<DIGITS> {
    const SQUARES: bool = DIGITS == SQUARE_DIGITS;
    /// The exponent of the lowest bit.
    pub const UNIT: i32 = if Self::SQUARES { -298 } else { -149 };

    #[inline(always)]
    fn add(&mut self, value: f32) {
        let field = value.to_bits() >> 23 & 0xff;
        let mut mantissa = u64::from(value.to_bits() & 0x7f_ffff | u32::from(field != 0) << 23);
        if field == 0xff {
            self.non_finite += f64::from(value.abs_if(Self::SQUARES));
            mantissa = 0;
        }
        let exponent = field.clamp(1, 254) - 1;
        if Self::SQUARES {
            self.add_at::<3>(mantissa * mantissa, 2 * exponent, false, 2 * 253);
        } else {
            self.add_at::<2>(mantissa, exponent, value.is_sign_negative(), 253);
        }
    }

    /// Adds or subtracts `magnitude << exponent`, which touches at most `SPAN` digits.
    /// `exponent` is at most `highest`.
    #[inline(always)]
    pub fn add_at<const SPAN: usize>(
        &mut self,
        magnitude: u64,
        exponent: u32,
        is_negative: bool,
        highest: u32,
    ) {
        let (first, shift) = ((exponent / DIGIT_BITS) as usize, exponent % DIGIT_BITS);
        let digit = |offset: usize| {
            let bits = if offset == 0 {
                magnitude << shift
            } else {
                magnitude >> (offset as u32 * DIGIT_BITS - shift)
            };
            let digit = (bits as i64 & DIGIT_MASK) as i32;
            if is_negative { -digit } else { digit }
        };
        if cfg!(target_arch = "nvptx64") {
            // Registers cannot be indexed, so every digit adds its share or zero.
            let last_first = (highest / DIGIT_BITS) as usize;
            for index in 0..last_first + SPAN {
                let mut share = 0;
                for offset in 0..SPAN {
                    if index >= offset && index - offset <= last_first && first == index - offset {
                        share = digit(offset);
                    }
                }
                self.digits[index] += i64::from(share);
            }
        } else {
            for offset in 0..SPAN {
                self.digits[first + offset] += i64::from(digit(offset));
            }
        }
    }

    /// Passes the carries up, so that only the top digit has a sign.
    #[inline(always)]
    fn carry(&mut self) {
        for index in 1..DIGITS {
            self.digits[index] += self.digits[index - 1] >> DIGIT_BITS;
            self.digits[index - 1] &= DIGIT_MASK;
        }
    }

    #[inline(always)]
    fn leading_bits(mut self) -> LeadingBits {
        self.carry();
        let is_negative = !Self::SQUARES && self.digits[DIGITS - 1] < 0;
        // The highest digit that is not zero, the three below it, and whether any lower is not zero.
        let (mut window, mut is_inexact, mut lowest) = ([0_u32; 4], false, 0);
        let (mut recent, mut any_dropped, mut carry) = ([0_u32; 4], false, u32::from(is_negative));
        for index in 0..DIGITS {
            // Negates in two's complement on the way.
            let sum = ((self.digits[index] ^ -i64::from(is_negative)) & DIGIT_MASK) as u32 + carry;
            carry = sum >> DIGIT_BITS;
            any_dropped |= recent[3] != 0;
            recent = [sum & DIGIT_MASK as u32, recent[0], recent[1], recent[2]];
            if recent[0] != 0 {
                (window, is_inexact, lowest) = (recent, any_dropped, index as i32 - 3);
            }
        }
        let bits =
            window.iter().fold(0_u128, |bits, &digit| bits << DIGIT_BITS | u128::from(digit));
        let shift = (window[0] | 1).leading_zeros() + 3;
        let (bits, exponent) =
            (bits << shift, Self::UNIT + lowest * DIGIT_BITS as i32 - shift as i32);
        let rest = (bits >> 22) as u64 & ((1 << 53) - 1)
            | u64::from(is_inexact | (bits as u32 & 0x3f_ffff != 0));
        let signed = |bits: u64, exponent: i32| {
            bits as f64 * pow2(exponent) * if is_negative { -1.0 } else { 1.0 }
        };
        let high = if self.non_finite == 0.0 {
            signed((bits >> 75) as u64, exponent + 75)
        } else {
            self.non_finite
        };
        LeadingBits { high, rest: signed(rest, exponent + 22), skipped: self.skipped }
    }
}

/// A total cut to at least 93 bits, the last of which is set if anything was cut off. No midpoint
/// times a count has that many, so comparing with one is exact.
struct LeadingBits {
    /// The first 53.
    high: f64,
    rest: f64,
    skipped: u64,
}

impl Evidence for LeadingBits {
    #[inline(always)]
    fn bounds(&self) -> (f64, f64) {
        (self.high, self.high)
    }

    #[inline(always)]
    fn compare(&self, a: f64, b: f64) -> Option<Ordering> {
        // The difference is exact wherever it is small enough for the rest to matter.
        (fma(-a, b, self.high) + self.rest).partial_cmp(&0.0).or(Some(Ordering::Equal))
    }

    #[inline(always)]
    fn skipped(&self) -> u64 {
        self.skipped
    }
}

/// The ops of [`Total`](super::bracket::Total), never in doubt.
pub struct ExactTotal<E, const DIGITS: usize>(PhantomData<E>);

impl<E: Element<Value = f32>, const DIGITS: usize> Fold for ExactTotal<E, DIGITS> {
    type Element = E;
    type State = Accumulator<DIGITS>;
    type Params = TotalParams;
    type Exact = Self;
    const KERNELS: Kernels = Kernels::General;
    const RESIDENT_BLOCKS: u32 = if DIGITS == SUM_DIGITS { 3 } else { 2 };

    #[inline]
    fn identity() -> Self::State {
        Accumulator::zeroed()
    }

    #[inline]
    fn absorb(
        state: &mut Self::State,
        batch: &mut [f32],
        _: Positions,
        options: &Options<Self::Params>,
    ) {
        state.skipped = fill_nans(batch, 0.0, state.skipped, options);
        for &value in &*batch {
            state.add(value.abs_if(options.params.of_magnitudes.is_on()));
        }
    }

    #[inline]
    fn merge(mut a: Self::State, b: Self::State) -> Self::State {
        for index in 0..DIGITS {
            a.digits[index] += b.digits[index];
        }
        a.carry();
        Accumulator { non_finite: a.non_finite + b.non_finite, skipped: a.skipped + b.skipped, ..a }
    }

    #[inline]
    fn finish(
        state: &Self::State,
        _: u32,
        count: Count,
        options: &Options<Self::Params>,
    ) -> Option<u64> {
        let total = state.leading_bits();
        if DIGITS == SUM_DIGITS {
            decide::<false>(&total, count, options)
        } else {
            decide::<true>(&total, count, options)
        }
    }
}

impl<E: Element<Value = f32>> Mean for ExactTotal<E, SUM_DIGITS> {
    #[inline]
    fn precise_mean(
        state: &Self::State,
        count: Count,
        options: &Options<Self::Params>,
    ) -> Option<f64> {
        precise_mean(&state.leading_bits(), count, options)
    }
}
