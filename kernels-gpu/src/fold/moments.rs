//! var and std of floats of up to 32 bits, from sums of distances to a pivot near the mean.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use super::stats::Spread;
use super::{Fold, Ranks, Work, fill_nans};
use crate::element::Element;
use crate::math::{fma, rarely, rounding, sqrt};
use crate::number::Number;
use crate::options::{DType, Op, Options};

/// Absorbing moves the pivot to the mean whenever the count passes a multiple of this. The variance
/// then loses at most this factor to cancellation, of the 2^29 that `f64` has to spare.
const RECENTRE_EVERY: u64 = 1024;

/// Sums of the distances of some elements from a pivot.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Moments {
    /// How many elements.
    pub count: u64,
    /// An `f32` value: an element at first, later the one nearest to the mean.
    pub pivot: f64,
    /// The sum of distances.
    pub first: f64,
    /// The sum of their squares.
    pub second: f64,
}

impl Moments {
    #[inline(always)]
    fn around(self, pivot: f64) -> Self {
        let shift = self.pivot - pivot;
        let first = fma(self.count as f64, shift, self.first);
        Self {
            count: self.count,
            pivot,
            first,
            second: fma(shift, self.first + first, self.second),
        }
    }

    /// Counts `added` more elements, and moves the pivot if `is_due` given the counts before and after.
    #[inline(always)]
    fn grow(&mut self, added: u64, is_due: impl Fn(u64, u64) -> bool) {
        let before = self.count;
        self.count += added;
        if before ^ self.count >= RECENTRE_EVERY && is_due(before, self.count) {
            rarely();
            *self = self.around(((self.pivot + self.first / self.count as f64) as f32).into());
        }
    }
}

/// Prepares `tile` for sums around a pivot: the first element ever seen becomes the pivot, and NaNs
/// that are left out are replaced by it. Returns the pivot and the number of elements that count.
#[inline(always)]
pub(super) fn choose_pivot<V: Number>(
    tile: &mut [V],
    pivot: Option<f64>,
    narrow: impl Fn(f64) -> V,
    options: &Options,
) -> (f64, u64) {
    let mut count = tile.len() as u32;
    if options.skip_nan != 0 {
        rarely();
        let first_number =
            tile.iter().rfold(V::ZERO, |later, &value| if value.is_nan() { later } else { value });
        count -= fill_nans(tile, pivot.map_or(first_number, narrow), 0, options) as u32;
    }
    (pivot.unwrap_or(tile[0].to_f64()), count.into())
}

/// The variance, or for std its root, given `count` times the sum of squared deviations.
#[inline(always)]
pub(super) fn spread(scatter: f64, count: u64, options: &Options) -> f64 {
    let freedom = count as f64 - options.ddof;
    // With no degree of freedom, NumPy's var divides by zero and its nanvar gives NaN.
    let none = if options.skip_nan != 0 { f64::NAN } else { 0.0 };
    let divisor = count as f64 * if freedom > 0.0 { freedom } else { none };
    // A GPU takes the quotient and the root of zero by slow subroutines.
    let (dividend, factor) = if scatter <= 0.0 { (1.0, 0.0) } else { (scatter, 1.0) };
    let variance = dividend / divisor;
    factor * if options.op == Op::Std { sqrt(variance) } else { variance }
}

/// var and std. An infinity makes both sums infinite or NaN, and so the result NaN.
pub struct Variance<E>(PhantomData<E>);

impl<E: Element<Value = f32>> Fold for Variance<E> {
    type Element = E;
    type State = Moments;
    type Exact = Self;
    const USUAL_RESULT: Option<DType> = Some(E::OWN_RESULT);
    const WORK: Work = Work { absorb: 6, tile: 22, merge: 55 };

    #[inline]
    fn identity() -> Moments {
        Moments { count: 0, pivot: 0.0, first: 0.0, second: 0.0 }
    }

    #[inline]
    fn absorb(state: &mut Moments, tile: &mut [f32], _: Ranks, options: &Options) {
        let (pivot, count) = choose_pivot(
            tile,
            (state.count != 0).then_some(state.pivot),
            |pivot| pivot as f32,
            options,
        );
        state.pivot = pivot;
        for &value in &*tile {
            let distance = f64::from(value) - pivot;
            state.first += distance;
            state.second = fma(distance, distance, state.second);
        }
        state.grow(count, |_, _| true);
    }

    #[inline]
    fn merge(a: Moments, b: Moments) -> Moments {
        // The larger side's pivot is the nearer to the joint mean.
        let (mut large, small) = if a.count >= b.count { (a, b) } else { (b, a) };
        let small = small.around(large.pivot);
        large.first += small.first;
        large.second += small.second;
        // Most merges pass a multiple, and a launch waits for each in turn. Moving only when the
        // count passes a power of 16 loses at most that factor.
        large.grow(small.count, |before, after| {
            before.leading_zeros() / 4 != after.leading_zeros() / 4
        });
        large
    }

    #[inline]
    fn finish(state: &Moments, _: u32, options: &Options) -> Option<u64> {
        let scatter = fma(state.count as f64, state.second, -state.first * state.first);
        Some(rounding::encode(spread(scatter, state.count, options), options.result))
    }
}

impl<E: Element<Value = f32>> Spread for Variance<E> {
    #[inline]
    fn norm(state: &Moments) -> f64 {
        sqrt(state.around(0.0).second)
    }
}
