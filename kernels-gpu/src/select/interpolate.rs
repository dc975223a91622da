//! The point between two numbers, to within an ulp however much cancels, and with no overflow.
//!
//! Where the result `is_narrow`, and will be rounded again, it comes in a form that makes that one rounding.

use crate::math::{Double, pow2};

/// `lower + weight * (upper - lower)`, for a weight between 0 and 1.
#[inline(always)]
pub fn between_floats([lower, upper]: [f64; 2], weight: f64, is_narrow: bool) -> f64 {
    let size = lower.abs().max(upper.abs());
    if size == f64::INFINITY {
        return lower + upper;
    }
    let (shrink, grow) = if size > pow2(1020) { (0.125, 8.0) } else { (1.0, 1.0) };
    let (lower, upper) = (lower * shrink, upper * shrink);
    along(lower.into(), Double::sum(upper, -lower), weight, is_narrow) * grow
}

/// As [`between_floats`], for the integers that are so far above `zero`. The weight may be 0.
#[inline(always)]
pub fn between_integers([lower, upper]: [u64; 2], zero: u64, weight: f64, is_narrow: bool) -> f64 {
    along(difference(lower, zero), difference(upper, lower), weight, is_narrow)
}

/// `a - b`, exactly.
#[inline(always)]
fn difference(a: u64, b: u64) -> Double {
    let half =
        |shift: u32| (i64::from((a >> shift) as u32) - i64::from((b >> shift) as u32)) as f64;
    Double::sum(half(32) * pow2(32), half(0))
}

/// `start + weight * gap`. Terms are added from the largest down. Where two cancel their sum is exact, and
/// where they do not, the rest are too small for their rounding to matter.
#[inline(always)]
fn along(start: Double, gap: Double, weight: f64, is_narrow: bool) -> f64 {
    let (most, rest) = (Double::product(weight, gap.high), Double::product(weight, gap.low));
    let mut total = Double::sum(start.high, most.high);
    total.accumulate(start.low);
    total.accumulate(most.low);
    total = Double::sum(total.high, total.low);
    total.accumulate(rest.high);
    total = Double::sum(total.high, total.low + rest.low);
    if is_narrow { total.to_odd() } else { total.high }
}
