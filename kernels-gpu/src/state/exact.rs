//! Totals that are never in doubt: the slow path behind a [`Total`](super::bracket::Total) or a
//! [`WideTotal`](super::compensated::WideTotal), and the state of a partial result.

use core::marker::PhantomData;

use bytemuck::Zeroable;

use super::accumulator::{Accumulator, Term};
use super::total::{Mean, TotalParams};
use crate::dtype::DType;
use crate::element::Element;
use crate::fold::{Count, Fold, Kernels, Positions, fill_nans};
use crate::math::rounding::encode;
use crate::number::Number;
use crate::options::Options;

/// sum, mean, l1 and logsum; with `SQUARES`, sumsq and l2.
pub struct ExactTotal<E, const SQUARES: bool>(PhantomData<E>);

impl<E: Element<Value: Term<SQUARES>>, const SQUARES: bool> Fold for ExactTotal<E, SQUARES> {
    type Element = E;
    type State = Accumulator<E::Value, SQUARES>;
    type Params = TotalParams;
    type Exact = Self;
    const KERNELS: Kernels = Kernels::General;
    const RESIDENT_BLOCKS: u32 = if SQUARES { 2 } else { 3 };

    #[inline]
    fn identity() -> Self::State {
        Accumulator::zeroed()
    }

    #[inline]
    fn absorb(
        state: &mut Self::State,
        batch: &mut [E::Value],
        _: Positions,
        options: &Options<Self::Params>,
    ) {
        state.skipped = fill_nans(batch, Number::ZERO, state.skipped, options);
        for value in &mut *batch {
            *value = value.abs_if(options.params.of_magnitudes.is_on());
        }
        state.add_batch(batch);
    }

    #[inline]
    fn merge(mut a: Self::State, b: Self::State) -> Self::State {
        a.add_all(&b);
        a
    }

    #[inline]
    fn merge_into(state: &mut Self::State, other: &Self::State) {
        state.add_all(other);
    }

    #[inline]
    fn finish(
        state: &Self::State,
        _: u32,
        count: Count,
        options: &Options<Self::Params>,
    ) -> Option<u64> {
        let (params, elements) = (&options.params, count.elements - state.skipped);
        let is_logarithm = !SQUARES && params.as_logarithm.is_on();
        let value = match state.leading() {
            Some(total) if state.non_finite == 0.0 => {
                let result = match if SQUARES { params.as_root } else { params.as_mean }.is_on() {
                    true => total.quotient_or_root((!SQUARES).then_some(elements.max(1))),
                    false => total.whole(),
                };
                if is_logarithm { result.ln() } else { result.to_f64(options.result != DType::F64) }
            }
            _ => params.of_zero_or_non_finite(state.non_finite, elements),
        };
        Some(encode(value, options.result))
    }
}

impl<E: Element<Value: Term<false>>> Mean for ExactTotal<E, false> {}
