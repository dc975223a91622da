//! Rounding an exact total, its quotient or its root, in integer arithmetic.

use crate::math::{ln_scaled, pow2, sqrt};

/// Bits in a result before it is rounded: enough more than an `f64` has that the last can stand for
/// everything below it.
const KEPT: u32 = 58;

/// The first bits of a number that is not zero. Its magnitude is `bits * 2^exponent`, plus less than
/// one unit if it `is_inexact`.
#[derive(Clone, Copy)]
pub(super) struct Leading {
    /// At least [`KEPT`] more of them than a divisor has, or twice [`KEPT`] for a root.
    pub bits: u128,
    pub exponent: i32,
    pub is_inexact: bool,
    pub is_negative: bool,
}

impl Leading {
    /// At least 125 bits of a number whose first `digits` have `width` bits each. The first is not
    /// zero, and its lowest bit stands for `2^exponent`.
    #[inline(always)]
    pub fn of(
        digits: [u64; 5],
        width: u32,
        exponent: i32,
        is_inexact: bool,
        is_negative: bool,
    ) -> Self {
        let mut number = Self { bits: digits[0].into(), exponent, is_inexact, is_negative };
        for (digit, before) in digits.into_iter().zip(0..).skip(1) {
            let surely_fits = (before + 1) * width <= u128::BITS;
            let taken = if surely_fits { width } else { width.min(number.bits.leading_zeros()) };
            number.bits = number.bits << taken | u128::from(digit >> (width - taken));
            number.exponent -= taken as i32;
            number.is_inexact |= digit & ((1 << (width - taken)) - 1) != 0;
        }
        number
    }

    #[inline(always)]
    fn len(self) -> u32 {
        u128::BITS - self.bits.leading_zeros()
    }

    /// Only its first `len` bits.
    #[inline(always)]
    fn cut(self, len: u32) -> Self {
        let dropped = self.len() - len;
        let bits = self.bits >> dropped;
        let is_inexact = self.is_inexact | (bits << dropped != self.bits);
        Self { bits, exponent: self.exponent + dropped as i32, is_inexact, ..self }
    }

    /// The number itself.
    #[inline(always)]
    pub fn whole(self) -> Cut {
        Cut::of(self.cut(KEPT))
    }

    /// Its quotient by `divisor`, which is not zero; or with none, its root.
    #[inline(always)]
    pub fn quotient_or_root(self, divisor: Option<u64>) -> Cut {
        let len = match divisor {
            Some(divisor) => KEPT + (divisor | 1).ilog2(),
            // A length that leaves the exponent even.
            None => 2 * KEPT - (self.exponent as u32 ^ self.len()) % 2,
        };
        let Self { bits, exponent, is_inexact, is_negative } = self.cut(len);
        let rough = (bits >> (len - KEPT)) as u64 as f64 * pow2((len - KEPT) as i32);
        let estimate = divisor.map_or_else(|| sqrt(rough), |divisor| rough / divisor as f64);
        let undone = |result: u64| u128::from(result) * u128::from(divisor.unwrap_or(result));
        // Three roundings leave the estimate within 2^7, and bisection finds the rest.
        let (mut result, mut step) = (estimate as u64 - (1 << 7), 1 << 7);
        while step > 0 {
            result += if undone(result + step) <= bits { step } else { 0 };
            step >>= 1;
        }
        Cut::of(Self {
            bits: result.into(),
            exponent: if divisor.is_some() { exponent } else { exponent / 2 },
            is_inexact: is_inexact | (undone(result) != bits),
            is_negative,
        })
    }
}

/// A result of [`KEPT`] bits or one fewer. The last is set if anything was cut off.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    bits: u64,
    exponent: i32,
    is_negative: bool,
}

impl Cut {
    #[inline(always)]
    fn of(Leading { bits, exponent, is_inexact, is_negative }: Leading) -> Self {
        Self { bits: bits as u64 | u64::from(is_inexact), exponent, is_negative }
    }

    /// The nearest `f64`; or if it will be `rounded_again`, the odd one of its two neighbours, which
    /// rounds as the number itself does.
    #[inline(always)]
    pub fn to_f64(self, rounded_again: bool) -> f64 {
        let last_place = (self.exponent + (self.bits | 1).ilog2() as i32 - 52).max(-1074);
        let dropped = (last_place - self.exponent).min(63);
        let (kept, rest) = (self.bits >> dropped, self.bits << (64 - dropped));
        let mantissa = match rounded_again {
            true => kept | u64::from(rest != 0),
            false => kept + u64::from(rest | kept & 1 > 1 << 63),
        };
        // The mantissa's leading bit adds one to the exponent's field.
        let magnitude = (((last_place + 1074) as u64) << 52) + mantissa;
        f64::from_bits(magnitude.min(f64::INFINITY.to_bits()) | u64::from(self.is_negative) << 63)
    }

    /// The natural logarithm.
    #[inline(always)]
    pub fn ln(self) -> f64 {
        if self.is_negative { f64::NAN } else { ln_scaled(self.bits as f64, self.exponent.into()) }
    }
}
