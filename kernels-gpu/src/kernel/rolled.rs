//! A fold's exact counterpart, for the code that seldom runs in a kernel that reads boxes.

use core::marker::PhantomData;

use crate::dtype::DType;
use crate::fold::{Count, Fold, Positions, Value, Work};
use crate::math::opaque;
use crate::options::Options;

/// It computes as `F::Exact`, and follows the plan that was made for `F`. It takes a batch in a loop:
/// an exact step is long, and the driver would take seconds to compile a copy for each element.
pub(super) struct Rolled<F>(PhantomData<F>);

impl<F: Fold> Fold for Rolled<F> {
    type Element = F::Element;
    type State = <F::Exact as Fold>::State;
    type Params = F::Params;
    type Exact = Self;
    const HAS_FIELDS: bool = F::HAS_FIELDS;
    const USES_POSITIONS: bool = F::USES_POSITIONS;
    const USUAL_RESULT: Option<DType> = F::USUAL_RESULT;
    const WORK: Work = F::WORK;

    #[inline(always)]
    fn identity() -> Self::State {
        F::Exact::identity()
    }

    #[inline(always)]
    fn absorb(
        state: &mut Self::State,
        batch: &mut [Value<F>],
        mut positions: Positions,
        options: &Options<F::Params>,
    ) {
        for _ in 0..opaque(batch.len() as u32) {
            F::Exact::absorb(state, &mut [batch[0]], positions, options);
            positions.first += positions.step;
            // Registers cannot be indexed, so the next element moves to the front.
            for index in 1..batch.len() {
                batch[index - 1] = batch[index];
            }
        }
    }

    #[inline(always)]
    fn merge(a: Self::State, b: Self::State) -> Self::State {
        F::Exact::merge(a, b)
    }

    #[inline(always)]
    fn finish(
        state: &Self::State,
        field: u32,
        count: Count,
        options: &Options<F::Params>,
    ) -> Option<u64> {
        F::Exact::finish(state, field, count, options)
    }
}
