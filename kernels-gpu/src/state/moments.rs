//! var and std of floats of up to 32 bits, from sums of distances to a pivot near the mean.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use super::spread::{Spread, SpreadParams, choose_pivot, spread};
use crate::dtype::DType;
use crate::element::Element;
use crate::fold::{Count, Fold, Kernels, Positions, Work};
use crate::math::{fma, rarely, rounding, sqrt};
use crate::options::Options;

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

/// var and std. An infinity makes both sums infinite or NaN, and so the result NaN.
pub struct Variance<E>(PhantomData<E>);

impl<E: Element<Value = f32>> Fold for Variance<E> {
    type Element = E;
    type State = Moments;
    type Params = SpreadParams;
    type Exact = Self;
    const USUAL_RESULT: Option<DType> = Some(E::OWN_RESULT);
    const KERNELS: Kernels = Kernels::common::<E>();
    const WORK: Work = Work { absorb: 6, batch: 22, merge: 55 };

    #[inline]
    fn identity() -> Moments {
        Moments { count: 0, pivot: 0.0, first: 0.0, second: 0.0 }
    }

    #[inline]
    fn absorb(
        state: &mut Moments,
        batch: &mut [f32],
        _: Positions,
        options: &Options<Self::Params>,
    ) {
        let (pivot, count) = choose_pivot(
            batch,
            (state.count != 0).then_some(state.pivot),
            |pivot| pivot as f32,
            options,
        );
        state.pivot = pivot;
        for &value in &*batch {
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

    #[inline(always)]
    fn finish(state: &Moments, _: u32, _: Count, options: &Options<Self::Params>) -> Option<u64> {
        let scatter = fma(state.count as f64, state.second, -state.first * state.first);
        Some(rounding::encode(spread(scatter, 1.0, state.count, options), options.result))
    }
}

impl<E: Element<Value = f32>> Spread for Variance<E> {
    #[inline]
    fn norm(state: &Moments) -> f64 {
        sqrt(state.around(0.0).second)
    }
}
