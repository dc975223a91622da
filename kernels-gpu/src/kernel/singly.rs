//! One output's elements in a [box](super::boxes), read one at a time, for an exact fold. Its step is
//! long, and the driver would take seconds to compile a copy for each element of each size of batch.

use bytemuck::Pod;

use super::boxes::{Params, Portion, Size, load_batch};
use crate::collective::merge_values;
use crate::element::Element;
use crate::fold::{Fold, Positions, Rereadable, Value};
use crate::index::Offset;
use crate::simt::{FULL_MASK, Simt};

/// A thread's portion of those elements.
pub(super) struct Singly<'a, F, S> {
    simt: &'a S,
    params: &'a Params,
    /// The address and the position of the output's first element.
    first: (u32, i64),
    size: Size,
    /// From one element of a line to the next.
    step: Offset,
    portion: Portion,
    fold: core::marker::PhantomData<F>,
}

impl<'a, F: Fold, S: Simt> Singly<'a, F, S> {
    /// # Safety
    /// For as long as this lives, the box is in shared memory, where the output's first element is at
    /// `first`. [`Params::lines`] and `step` lead to the others.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub unsafe fn new(
        simt: &'a S,
        params: &'a Params,
        first: (u32, i64),
        (size, step): (Size, Offset),
        portion: Portion,
    ) -> Self {
        Self { simt, params, first, size, step, portion, fold: core::marker::PhantomData }
    }

    /// Visits each value, with its position.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn visit(&self, mut visit: impl FnMut(Value<F>, i64)) {
        let Self { simt, params, first: (address, position), size, step, .. } = *self;
        let Portion { member, members, mut line, line_gap } = self.portion;
        while line < size.outer {
            let ((start, first), mut element) = (params.lines.locate_small(line), member);
            while element < size.inner {
                let at = address
                    .wrapping_add(start)
                    .wrapping_add((step.data as u32).wrapping_mul(element));
                // SAFETY: the contract of `new`.
                let [value] =
                    unsafe { load_batch::<F::Element, S, 1>(simt, [at], params.job.options.input) };
                visit(value, position + first + step.index * i64::from(element));
                element += members;
            }
            line += line_gap;
        }
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn absorb(&self, state: &mut F::State) {
        self.visit(
            #[inline(always)]
            |value, first| {
                let options = self.params.job.options.typed();
                F::absorb(state, &mut [value], Positions { first, step: 0 }, options)
            },
        );
    }
}

/// For a team that has only lanes, all of whose warp is at work.
impl<F: Fold, S: Simt> Rereadable<<F::Element as Element>::Value> for Singly<'_, F, S> {
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn for_each(&self, mut visit: impl FnMut(Value<F>)) {
        self.visit(
            #[inline(always)]
            |value, _| visit(value),
        );
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn merge<T: Pod>(&self, own: T, merge: impl Fn(T, T) -> T) -> T {
        merge_values(self.simt, self.params.job.team.lane_bits, own, merge)
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn any(&self, predicate: bool) -> bool {
        self.simt.ballot(FULL_MASK, predicate) != 0
    }
}
