//! Numbers held as the sum of two `f64`s: about 106 bits of precision.

use core::ops::{Add, Mul, Neg};

use bytemuck::{Pod, Zeroable};

use super::{fma, pow2};

/// The unevaluated sum `high + low`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Double {
    /// The leading part.
    pub high: f64,
    /// What the leading part lacks.
    pub low: f64,
}

impl Double {
    /// Zero.
    pub const ZERO: Self = Self { high: 0.0, low: 0.0 };

    /// `a + b`, exactly (Knuth's two-sum).
    #[inline(always)]
    pub fn sum(a: f64, b: f64) -> Self {
        let high = a + b;
        let from_b = high - a;
        Self { high, low: (a - (high - from_b)) + (b - from_b) }
    }

    /// `a * b`, exactly.
    #[inline(always)]
    pub fn product(a: f64, b: f64) -> Self {
        let high = a * b;
        Self { high, low: fma(a, b, -high) }
    }

    /// `value`, to within 2^-105 of it.
    #[inline]
    pub fn from_u128(value: u128) -> Self {
        if value < 1 << 53 {
            return (value as u64 as f64).into();
        }
        let piece =
            |shift: u32| ((value >> shift) as u64 & ((1 << 43) - 1)) as f64 * pow2(shift as i32);
        let mut total = Self::sum(piece(86), piece(43));
        total.accumulate(piece(0));
        total.normalized()
    }

    /// Adds `value` and lets `low` grow. Normalise after a few dozen of these.
    #[inline(always)]
    pub fn accumulate(&mut self, value: f64) {
        let sum = Self::sum(self.high, value);
        *self = Self { high: sum.high, low: self.low + sum.low };
    }

    /// Adds `value * value`, as [`accumulate`](Self::accumulate) does.
    #[inline(always)]
    pub fn accumulate_square(&mut self, value: f64) {
        let square = Self::product(value, value);
        self.accumulate(square.high);
        self.low += square.low;
    }

    /// The same number with `high` its nearest `f64`. An infinity stays one, though its `low` is NaN.
    #[inline(always)]
    pub fn normalized(self) -> Self {
        let high = self.high + self.low;
        if high.is_nan() {
            self.high.into()
        } else {
            Self { high, low: self.low - (high - self.high) }
        }
    }

    /// A normalised number as the odd one of the two `f64`s around it, or the one that it equals. That
    /// rounds to fewer bits as the number itself does.
    #[inline(always)]
    pub fn to_odd(self) -> f64 {
        let is_inexact = self.low.abs() > 0.0;
        let is_nearer_zero = is_inexact & ((self.low < 0.0) != (self.high < 0.0));
        f64::from_bits((self.high.to_bits() - u64::from(is_nearer_zero)) | u64::from(is_inexact))
    }

    /// This number times a power of two.
    #[inline(always)]
    pub fn scaled(self, factor: f64) -> Self {
        Self { high: self.high * factor, low: self.low * factor }
    }

    /// The quotient, within 2^-48 over half an ulp, given `reciprocal = 1 / divisor`.
    #[inline(always)]
    pub fn divided(self, divisor: f64, reciprocal: f64) -> f64 {
        let guess = self.high * reciprocal;
        let remainder = fma(-guess, divisor, self.high) + self.low;
        if guess.is_finite() { fma(remainder, reciprocal, guess) } else { guess }
    }
}

impl From<f64> for Double {
    #[inline(always)]
    fn from(high: f64) -> Self {
        Self { high, low: 0.0 }
    }
}

impl Add for Double {
    type Output = Self;

    /// The error is about 2^-105 of the operands' magnitudes.
    #[inline(always)]
    fn add(mut self, other: Self) -> Self {
        self.low += other.low;
        self.accumulate(other.high);
        self.normalized()
    }
}

impl Mul for Double {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let Self { high, low } = Self::product(self.high, other.high);
        Self { high, low: fma(self.high, other.low, fma(self.low, other.high, low)) }
    }
}

impl Neg for Double {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self { high: -self.high, low: -self.low }
    }
}
