//! The states of a few outputs as one, so that they merge across the grid together.

use core::marker::PhantomData;

use crate::fold::{Count, Fold, Positions, Value};
use crate::options::Options;

/// `N` of the fold `F`. Each takes every batch, and the fields are the first of each.
pub(super) struct Several<F, const N: usize>(PhantomData<F>);

impl<F: Fold, const N: usize> Fold for Several<F, N> {
    type Element = F::Element;
    type State = [F::State; N];
    type Params = F::Params;
    type Exact = Several<F::Exact, N>;

    #[inline(always)]
    fn identity() -> Self::State {
        [F::identity(); N]
    }

    #[inline(always)]
    fn absorb(
        states: &mut Self::State,
        batch: &mut [Value<F>],
        positions: Positions,
        options: &Options<F::Params>,
    ) {
        states.iter_mut().for_each(|state| F::absorb(state, batch, positions, options));
    }

    #[inline(always)]
    fn merge(mut a: Self::State, b: Self::State) -> Self::State {
        Self::merge_into(&mut a, &b);
        a
    }

    #[inline(always)]
    fn merge_into(states: &mut Self::State, others: &Self::State) {
        for each in 0..N {
            F::merge_into(&mut states[each], &others[each]);
        }
    }

    #[inline(always)]
    fn finish(
        states: &Self::State,
        field: u32,
        count: Count,
        options: &Options<F::Params>,
    ) -> Option<u64> {
        F::finish(&states[field as usize], 0, count, options)
    }
}
