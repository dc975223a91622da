//! Numbers of 106 bits with an exponent of their own, in which no sum of products of `f64`s overflows or
//! underflows.

use core::ops::{Add, Div, Mul, Neg};

use bytemuck::{Pod, Zeroable};

use super::pairs::one_by_one;
use crate::element::MAX_BATCH;
use crate::math::{Double, fma, pow2, rarely, split, sqrt};
use crate::number::Number;

/// `value * 2^exponent`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Scaled {
    /// Between about 2^-900 and 2^900, unless it is zero or not finite.
    pub value: Double,
    /// Zero for ordinary data, whose sums then need no shifting.
    pub exponent: i64,
}

impl Scaled {
    /// The same number, with a value from 1 to 2. Zero gets an exponent below any other.
    #[inline(always)]
    pub fn normalized(self) -> Self {
        let value = self.value.normalized();
        let (high, own) = split(value.high);
        let low = value.low * pow2(-own / 2) * pow2(own / 2 - own);
        let exponent = if high == 0.0 { i64::MIN / 4 } else { self.exponent + i64::from(own) };
        Self { value: Double { high, low }, exponent }
    }

    /// The same number, with an exponent of zero if it can have one.
    #[inline(always)]
    pub fn plain(self) -> Self {
        let normalized @ Self { value, exponent } = self.normalized();
        match exponent {
            -800..=800 => value.scaled(pow2(exponent as i32)).into(),
            _ if value.high == 0.0 => value.into(),
            _ => normalized,
        }
    }

    /// The nearest `f64`, or for a subnormal one of its neighbours. Zero is positive.
    #[inline(always)]
    pub fn to_f64(self) -> f64 {
        let Self { value, exponent } = self.normalized();
        let exponent = exponent.clamp(-2000, 2000) as i32;
        if value.high == 0.0 {
            0.0
        } else {
            value.high * pow2(exponent / 2) * pow2(exponent - exponent / 2)
        }
    }

    /// The square root.
    #[inline(always)]
    pub fn sqrt(self) -> Self {
        let Self { value, exponent } = self.normalized();
        let value = value.scaled(if exponent & 1 == 0 { 1.0 } else { 2.0 });
        let high = sqrt(value.high);
        let low = (fma(-high, high, value.high) + value.low) / (high + high);
        Self { value: Double { high, low }.normalized(), exponent: exponent >> 1 }
    }
}

impl From<Double> for Scaled {
    #[inline(always)]
    fn from(value: Double) -> Self {
        Self { value, exponent: 0 }
    }
}

impl From<f64> for Scaled {
    #[inline(always)]
    fn from(value: f64) -> Self {
        Self::from(Double::from(value)).normalized()
    }
}

impl Add for Scaled {
    type Output = Self;

    #[inline(always)]
    fn add(mut self, mut other: Self) -> Self {
        if self.exponent != other.exponent {
            rarely();
            let (a, b) = (self.normalized(), other.normalized());
            let exponent = a.exponent.max(b.exponent);
            // The factor is never zero, which would turn an infinity into NaN.
            let shifted =
                |it: Self| it.value.scaled(pow2((it.exponent - exponent).max(-800) as i32));
            (self, other.value) = (Self { value: shifted(a), exponent }, shifted(b));
        }
        Self { value: self.value + other.value, ..self }
    }
}

impl Mul for Scaled {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let (a, b) = (self.normalized(), other.normalized());
        Self { value: a.value * b.value, exponent: a.exponent + b.exponent }
    }
}

impl Div for Scaled {
    type Output = Self;

    #[inline(always)]
    fn div(self, other: Self) -> Self {
        let (a, b) = (self.normalized(), other.normalized());
        let high = a.value.high / b.value.high;
        let low = (a.value + -(b.value * high.into())).high / b.value.high;
        Self { value: Double { high, low }.normalized(), exponent: a.exponent - b.exponent }
    }
}

impl Neg for Scaled {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self { value: -self.value, ..self }
    }
}

/// [`Scaled`], or the quicker [`Double`] for operands that are [ordinary](are_ordinary).
pub trait Precise: Copy + From<f64> + Mul<Output = Self> {
    /// `a - b`, exactly.
    fn difference(a: f64, b: f64) -> Self;
}

impl Precise for Double {
    #[inline(always)]
    fn difference(a: f64, b: f64) -> Self {
        Self::sum(a, -b)
    }
}

impl Precise for Scaled {
    #[inline(always)]
    fn difference(a: f64, b: f64) -> Self {
        Self::from(a) + Self::from(-b)
    }
}

/// Whether each is zero or from 2^-200 to 2^200, as every finite `f32` is. A product of three such
/// numbers, or of their differences, is far from both ends of the range.
#[inline(always)]
pub fn are_ordinary<V: Number>(values: &[V]) -> bool {
    values.iter().map(|value| value.to_f64().abs()).fold(true, |all, magnitude| {
        all & (magnitude < pow2(200)) & ((magnitude > pow2(-200)) | (magnitude == 0.0))
    })
}

/// What a pair adds to each of `N` sums.
pub trait Terms<const N: usize> {
    /// The terms, in either arithmetic.
    fn of<T: Precise>(&self, a: f64, b: f64) -> [T; N];

    /// Whether any operand of its own is [ordinary](are_ordinary).
    #[inline(always)]
    fn is_ordinary(&self) -> bool {
        true
    }

    /// Adds the terms of each pair to `sums`.
    #[inline(always)]
    fn add_to<V: Number>(&self, sums: &mut [Scaled; N], a: &[V], b: &[V]) {
        if !(self.is_ordinary() & are_ordinary(a) & are_ordinary(b)) {
            rarely();
            return one_by_one(
                a,
                b,
                #[inline(always)]
                |a, b, _| {
                    let terms = self.of::<Scaled>(a.to_f64(), b.to_f64());
                    (0..N).for_each(|sum| sums[sum] = sums[sum] + terms[sum]);
                },
            );
        }
        let add = |mut total: Double, term: Double| {
            total.accumulate(term.high);
            Double { low: total.low + term.low, ..total }
        };
        let (mut totals, mut done) = ([Double::ZERO; N], 0);
        // A long batch is summed in lanes, which a CPU takes side by side.
        if !cfg!(target_arch = "nvptx64") && a.len() > MAX_BATCH {
            const LANES: usize = 8;
            let (mut highs, mut lows) = ([[0.0; LANES]; N], [[0.0; LANES]; N]);
            for (a, b) in a.as_chunks::<LANES>().0.iter().zip(b.as_chunks::<LANES>().0) {
                for lane in 0..LANES {
                    let terms = self.of::<Double>(a[lane].to_f64(), b[lane].to_f64());
                    for sum in 0..N {
                        let (high, low) = (&mut highs[sum][lane], &mut lows[sum][lane]);
                        Double { high: *high, low: *low } =
                            add(Double { high: *high, low: *low }, terms[sum]);
                    }
                }
                done += LANES;
            }
            let (highs, lows) = core::hint::black_box((highs, lows));
            for (sum, total) in totals.iter_mut().enumerate() {
                let lanes = highs[sum].into_iter().zip(lows[sum]);
                *total = lanes.map(|(high, low)| Double { high, low }).fold(*total, add);
            }
        }
        for (a, b) in a[done..].iter().zip(&b[done..]) {
            let terms = self.of::<Double>(a.to_f64(), b.to_f64());
            for sum in 0..N {
                totals[sum] = add(totals[sum], terms[sum]);
            }
        }
        for sum in 0..N {
            sums[sum] = sums[sum] + totals[sum].into();
        }
    }
}
