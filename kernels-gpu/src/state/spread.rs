//! What the folds that measure spread have in common.

use bytemuck::{Pod, Zeroable};

use crate::fold::{Fold, fill_nans};
use crate::math::{exponent_field, pow2, rarely, sqrt};
use crate::number::Number;
use crate::options::{Flag, Options};

/// What becomes of a sum of squared distances.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct SpreadParams {
    /// What to subtract from the count, times the square of `unit`.
    ddof: f64,
    /// A power of two: 1, unless a vast `ddof` would take the variance out of range midway.
    unit: f64,
    /// Takes the root of the result.
    pub as_root: Flag,
    /// For integers: gives the sum of squares itself, with no mean taken off and no divisor.
    pub about_zero: Flag,
}

impl SpreadParams {
    /// The variance, with the count less a finite `ddof` as divisor.
    pub fn variance(ddof: f64) -> Self {
        // No count shows beside 2^128, so beyond that the divisor scales with `ddof`.
        let excess = (exponent_field(ddof) - 1023 - 128).max(0) / 2;
        let unit = pow2(-excess);
        Self { ddof: ddof * unit * unit, unit, as_root: Flag::OFF, about_zero: Flag::OFF }
    }

    /// The root of the variance.
    pub fn deviation(ddof: f64) -> Self {
        Self { as_root: Flag::ON, ..Self::variance(ddof) }
    }

    /// The sum of squares, or its root.
    pub fn squares(as_root: Flag) -> Self {
        Self { as_root, about_zero: Flag::ON, ..Self::variance(0.0) }
    }
}

/// A fold that measures spread.
pub trait Spread: Fold<Params = SpreadParams> {
    /// The Euclidean norm, which follows from the same sums.
    fn norm(state: &Self::State) -> f64;
}

/// Prepares `batch` for sums around a pivot: the first element ever seen becomes the pivot, and NaNs
/// that are left out are replaced by it. Returns the pivot and the number of elements that count.
#[inline(always)]
pub(super) fn choose_pivot<V: Number>(
    batch: &mut [V],
    pivot: Option<f64>,
    narrow: impl Fn(f64) -> V,
    options: &Options<SpreadParams>,
) -> (f64, u64) {
    let mut count = batch.len() as u32;
    if options.skip_nan.is_on() {
        rarely();
        let first_number =
            batch.iter().rfold(V::ZERO, |later, &value| if value.is_nan() { later } else { value });
        count -= fill_nans(batch, pivot.map_or(first_number, narrow), 0, options) as u32;
    }
    (pivot.unwrap_or(batch[0].to_f64()), count.into())
}

/// The variance or its root. `scatter` is `count` times the sum of squared deviations, which are
/// measured in `unit`s: a power of two.
#[inline(always)]
pub(super) fn spread(scatter: f64, unit: f64, count: u64, options: &Options<SpreadParams>) -> f64 {
    let params = &options.params;
    let freedom = count as f64 - params.ddof;
    // With no degree of freedom, NumPy's var divides by zero and its nanvar gives NaN.
    let none = if options.skip_nan.is_on() { f64::NAN } else { 0.0 };
    let divisor = count as f64 * if freedom > 0.0 { freedom } else { none };
    // A GPU takes the quotient and the root of zero by slow subroutines.
    let (dividend, unit) = if scatter <= 0.0 { (1.0, 0.0) } else { (scatter, unit * params.unit) };
    let variance = dividend / divisor;
    unit * if params.as_root.is_on() { sqrt(variance) } else { unit * variance }
}
