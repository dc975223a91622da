//! var and std with weights, from sums of distances to an element of about the greatest weight.
//! Cancellation then costs at most a factor of twice the count, whatever the weights, if none is negative.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use super::pairs::{one_by_one, operands};
use super::scaled::{Precise, Scaled, Terms, are_ordinary};
use crate::element::{Element, F64};
use crate::fold::{Count, Fold, Kernels, Positions, Work};
use crate::math::rarely;
use crate::math::rounding::encode;
use crate::options::{Flag, Options};

/// What becomes of the sums.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct WeightedParams {
    ddof: f64,
    as_root: Flag,
    padding: u32,
}

impl WeightedParams {
    /// The divisor is the total weight less `ddof`.
    pub fn new(ddof: f64, as_root: Flag) -> Self {
        Self { ddof, as_root, padding: 0 }
    }
}

/// Weighted sums of the distances of some elements from one of them.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct WeightedMoments {
    pivot: f64,
    /// The magnitude of the pivot's weight.
    heaviest: f64,
    /// Σw, Σwd and Σwd².
    sums: [Scaled; 3],
}

impl WeightedMoments {
    #[inline(always)]
    fn around(self, pivot: f64) -> [Scaled; 3] {
        let ([weight, first, second], shift) = (self.sums, Scaled::difference(self.pivot, pivot));
        let moved = first + weight * shift;
        // An exponent of zero keeps the next additions quick.
        [weight, moved.plain(), (second + shift * (first + moved)).plain()]
    }
}

struct Distances {
    pivot: f64,
}

impl Terms<3> for Distances {
    #[inline(always)]
    fn of<T: Precise>(&self, value: f64, weight: f64) -> [T; 3] {
        let (distance, weight) = (T::difference(value, self.pivot), T::from(weight));
        let first = weight * distance;
        [weight, first, first * distance]
    }

    #[inline(always)]
    fn is_ordinary(&self) -> bool {
        are_ordinary(&[self.pivot])
    }
}

/// The fold.
pub struct WeightedVariance<E = F64>(PhantomData<E>);

impl<E: Element<Value = f64>> Fold for WeightedVariance<E> {
    type Element = E;
    type State = WeightedMoments;
    type Params = WeightedParams;
    type Exact = Self;
    const IS_BINARY: bool = true;
    const KERNELS: Kernels = Kernels::General;
    const WORK: Work = Work { absorb: 60, batch: 100, merge: 500 };

    #[inline(always)]
    fn identity() -> WeightedMoments {
        WeightedMoments::zeroed()
    }

    #[inline(always)]
    fn absorb(
        state: &mut WeightedMoments,
        batch: &mut [f64],
        _: Positions,
        options: &Options<WeightedParams>,
    ) {
        let (values, weights) = operands(batch, true, options);
        if weights.iter().fold(false, |any, weight| any | (weight.abs() > 2.0 * state.heaviest)) {
            rarely();
            let (mut pivot, mut heaviest) = (state.pivot, state.heaviest);
            one_by_one(values, weights, |value, weight, _| {
                if weight.abs() > heaviest {
                    (pivot, heaviest) = (value, weight.abs());
                }
            });
            *state = WeightedMoments { pivot, heaviest, sums: state.around(pivot) };
        }
        Distances { pivot: state.pivot }.add_to(&mut state.sums, values, weights);
    }

    #[inline(always)]
    fn merge(a: WeightedMoments, b: WeightedMoments) -> WeightedMoments {
        let (mut heavy, light) = if a.heaviest >= b.heaviest { (a, b) } else { (b, a) };
        let more = light.around(heavy.pivot);
        #[allow(clippy::needless_range_loop, reason = "an iterator may put them in local memory")]
        for sum in 0..3 {
            heavy.sums[sum] = heavy.sums[sum] + more[sum];
        }
        heavy
    }

    #[inline(always)]
    fn finish(
        state: &WeightedMoments,
        _: u32,
        _: Count,
        options: &Options<WeightedParams>,
    ) -> Option<u64> {
        let ([weight, first, second], params) = (state.sums, options.params);
        let mut freedom = weight + Scaled::from(-params.ddof);
        // With no degree of freedom, NumPy's var divides by zero and its nanvar gives NaN.
        if params.ddof > 0.0 && freedom.value.high <= 0.0 {
            freedom = if options.skip_nan.is_on() { f64::NAN } else { 0.0 }.into();
        }
        let variance = (second + -(first * first / weight)) / freedom;
        let spread = if params.as_root.is_on() { variance.sqrt() } else { variance };
        let has_mean = weight.value.high != 0.0;
        Some(encode(if has_mean { spread.to_f64() } else { f64::NAN }, options.result))
    }
}
