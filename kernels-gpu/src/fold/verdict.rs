//! Deciding the correctly rounded result of a sum, mean or norm from what is known of its total.

use core::cmp::Ordering;

use super::divisor;
use crate::math::rounding::{encode, nearest};
use crate::math::{fma, ln_narrow, pow2, rarely, sqrt};
use crate::options::{DType, Op, Options};

/// What is known of a total of floats of up to 32 bits, or of their squares.
pub(super) trait Evidence {
    /// Bounds on the total, which may miss it by an ulp of `f64`.
    fn bounds(&self) -> (f64, f64);
    /// How the total compares with the exact product `a * b`, if that is known.
    fn compare(&self, a: f64, b: f64) -> Option<Ordering>;
    /// NaNs left out.
    fn skipped(&self) -> u64;
}

/// More than the relative error of a few `f64` operations.
const SLACK: f64 = pow2(-50);
/// The widest bounds whose root is taken only once.
const ROOT_SLACK: f64 = pow2(-32);
/// The widest bounds that are good enough for a logarithm.
const LOG_SLACK: f64 = pow2(-26);

/// The logarithm of a total, which is never subnormal.
#[inline(always)]
fn logarithm(total: f64) -> f64 {
    // By the high word alone: a test of the whole number takes a dozen instructions.
    let high_word = (total.to_bits() >> 32) as u32;
    match high_word {
        1..0x7ff0_0000 => ln_narrow(total, 0.0),
        _ if total == 0.0 => f64::NEG_INFINITY,
        0x8000_0000.. => f64::NAN,
        _ => total,
    }
}

/// The bits of the result, or `None` if the evidence allows more than one.
#[inline(always)]
pub(super) fn decide<const SQUARES: bool>(total: &impl Evidence, options: &Options) -> Option<u64> {
    let (low, high) = total.bounds();
    let is_wider_than = |slack: f64| high - low > high.abs() * slack;
    if !SQUARES && options.op == Op::LogSum {
        return (!is_wider_than(LOG_SLACK)).then(|| encode(logarithm(high), options.result));
    }
    let is_root = SQUARES && options.op == Op::L2;
    let mut count = 1.0;
    // The result is `estimate` or near it, and surely between `below` and `above`.
    let (estimate, below, above) = if is_root {
        if is_wider_than(ROOT_SLACK) {
            return None;
        }
        let root = sqrt(high);
        (root, root * (1.0 - ROOT_SLACK), root * (1.0 + ROOT_SLACK))
    } else {
        let mut reciprocal = 1.0;
        if !SQUARES && options.op == Op::Mean {
            (count, reciprocal) = divisor(total.skipped(), options);
        }
        let (low, high) = (low * reciprocal, high * reciprocal);
        (high, fma(low.abs(), -SLACK, low), fma(high.abs(), SLACK, high))
    };

    let dtype = options.result;
    if dtype == DType::F32 {
        let bits = (above as f32).to_bits();
        if below as f32 == f32::from_bits(bits) && below * above > 0.0 {
            return Some(bits.into());
        }
    }
    let (lower, upper) = (nearest(below, dtype), nearest(above, dtype));
    let mut value = if estimate.is_finite() { upper } else { estimate };
    if lower.to_bits() != upper.to_bits() && estimate.is_finite() {
        rarely();
        // If the two are not neighbours, this is inside the bounds and nothing is known of it.
        let midpoint = 0.5 * (lower + upper);
        value = match total.compare(midpoint, if is_root { midpoint } else { count })? {
            Ordering::Less => lower,
            Ordering::Greater => upper,
            Ordering::Equal => midpoint,
        };
    }
    Some(encode(value, dtype))
}

/// The mean as an `f64` that rounds to the correctly rounded `f32`, and is usually far closer.
#[inline(always)]
pub(super) fn precise_mean(total: &impl Evidence, options: &Options) -> Option<f64> {
    let options = Options { op: Op::Mean, result: DType::F32, ..*options };
    let rounded = f32::from_bits(decide::<false>(total, &options)? as u32);
    let (low, high) = total.bounds();
    let estimate = 0.5 * (low + high) / divisor(total.skipped(), &options).0 + 0.0;
    Some(if estimate as f32 == rounded { estimate } else { rounded.into() })
}
