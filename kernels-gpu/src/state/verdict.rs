//! Deciding the correctly rounded result of a sum, mean or norm from a bracket on its total.

use core::cmp::Ordering;

use super::bracket::Bracket;
use super::total::TotalParams;
use crate::dtype::DType;
use crate::fold::Count;
use crate::math::rounding::{encode, nearest};
use crate::math::{fma, ln_narrow, pow2, rarely, sqrt};
use crate::options::Options;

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

/// Whether bounds lie further apart than `slack` of their size.
#[inline(always)]
fn are_wider_than((low, high): (f64, f64), slack: f64) -> bool {
    high - low > high.abs() * slack
}

/// A result is `estimate` or near it, and surely between `below` and `above`.
#[derive(Clone, Copy)]
pub(super) struct Enclosure {
    estimate: f64,
    below: f64,
    above: f64,
}

impl Enclosure {
    /// Of a total within these bounds, times `reciprocal`.
    #[inline(always)]
    pub fn of_quotient((low, high): (f64, f64), reciprocal: f64) -> Self {
        let (low, high) = (low * reciprocal, high * reciprocal);
        let (below, above) = (fma(low.abs(), -SLACK, low), fma(high.abs(), SLACK, high));
        Self { estimate: high, below, above }
    }

    /// Whether [`of_root`](Self::of_root) holds for these bounds.
    #[inline(always)]
    pub fn has_root(bounds: (f64, f64)) -> bool {
        !are_wider_than(bounds, ROOT_SLACK)
    }

    /// Of the root of a total within these bounds.
    #[inline(always)]
    pub fn of_root((_, high): (f64, f64)) -> Self {
        let root = sqrt(high);
        Self { estimate: root, below: root * (1.0 - ROOT_SLACK), above: root * (1.0 + ROOT_SLACK) }
    }

    /// The nearest `f32`, and whether it is that of every number enclosed.
    #[inline(always)]
    pub fn nearest_f32(self) -> (f32, bool) {
        let Self { below, above, .. } = self;
        (above as f32, (below as f32 == above as f32) & (below * above > 0.0))
    }
}

/// The bits of the result, or `None` if the bracket allows more than one.
#[inline(always)]
pub(super) fn decide<const SQUARES: bool>(
    total: &Bracket,
    count: Count,
    options: &Options<TotalParams>,
) -> Option<u64> {
    let (bounds, params, dtype) = ((total.low, total.high), &options.params, options.result);
    if !SQUARES && params.as_logarithm.is_on() {
        return (!are_wider_than(bounds, LOG_SLACK)).then(|| encode(logarithm(bounds.1), dtype));
    }
    let is_root = SQUARES && params.as_root.is_on();
    let mut divisor = 1.0;
    let enclosure = if is_root {
        if !Enclosure::has_root(bounds) {
            return None;
        }
        Enclosure::of_root(bounds)
    } else {
        let mut reciprocal = 1.0;
        if !SQUARES && params.as_mean.is_on() {
            (divisor, reciprocal) = count.divisor(total.skipped);
        }
        Enclosure::of_quotient(bounds, reciprocal)
    };
    if dtype == DType::F32
        && let (value, true) = enclosure.nearest_f32()
    {
        return Some(value.to_bits().into());
    }

    let Enclosure { estimate, below, above } = enclosure;
    let (lower, upper) = (nearest(below, dtype), nearest(above, dtype));
    let mut value = if estimate.is_finite() { upper } else { estimate };
    if lower.to_bits() != upper.to_bits() && estimate.is_finite() {
        rarely();
        // If the two are not neighbours, this is inside the bounds and nothing is known of it.
        let midpoint = 0.5 * (lower + upper);
        value = match total.compare(midpoint, if is_root { midpoint } else { divisor })? {
            Ordering::Less => lower,
            Ordering::Greater => upper,
            Ordering::Equal => midpoint,
        };
    }
    Some(encode(value, dtype))
}

/// The mean as an `f64` that rounds to the correctly rounded `f32`, and is usually far closer.
#[inline(always)]
pub(super) fn precise_mean(
    total: &Bracket,
    count: Count,
    options: &Options<TotalParams>,
) -> Option<f64> {
    let options = Options { result: DType::F32, ..*options };
    let rounded = f32::from_bits(decide::<false>(total, count, &options)? as u32);
    let estimate = 0.5 * (total.low + total.high) / count.divisor(total.skipped).0 + 0.0;
    Some(if estimate as f32 == rounded { estimate } else { rounded.into() })
}
