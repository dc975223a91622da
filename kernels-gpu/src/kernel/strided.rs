//! Any strides, read one element at a time.

use core::array::from_fn;

use super::walk::{LOADS, Params, Reader, Share, Walker};
use super::{Kernel, Kind};
use crate::element::Element;
use crate::fold::{Fold, Positions};
use crate::index::Offset;

use crate::simt::Simt;

pub(super) struct Scalars;

impl Reader for Scalars {
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn read<F: Fold, S: Simt>(
        simt: &S,
        params: &Params,
        share: Share,
        state: &mut F::State,
    ) {
        let (options, run) = (&params.job.options, params.run);
        let gap = run.step.times(share.spacing.into());
        let positions =
            |at: Offset| Positions { first: share.position + at.index, step: gap.index };
        // SAFETY: it is called only with offsets of elements of the run.
        let load =
            |at: Offset| unsafe { simt.load_input(share.start.wrapping_add_signed(at.data)) };

        let mut index = u64::from(share.first);
        while index + u64::from((LOADS - 1) * share.spacing) < run.extent {
            let at = run.step.times(index);
            let stored: [_; LOADS as usize] = from_fn(|turn| load(at + gap.times(turn as u64)));
            let mut batch = F::Element::widen_each(stored, options.input);
            F::absorb(state, &mut batch, positions(at), options.typed());
            index += u64::from(share.advance);
        }
        while index < run.extent {
            let at = run.step.times(index);
            F::absorb(
                state,
                &mut F::Element::widen_each([load(at)], options.input),
                positions(at),
                options.typed(),
            );
            index += u64::from(share.spacing);
        }
    }
}

/// The kernel.
pub struct Strided;

impl Kernel for Strided {
    const KIND: Kind = Kind::Strided;
    type Params = Params;

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn run<F: Fold, S: Simt>(simt: &S, params: &Params) {
        let walker = Walker::<false>::new(simt, params);
        for pass in 0..params.spread.passes {
            // SAFETY: the caller's contract.
            unsafe {
                settle::<F, S>(simt, params, pass, walker.pass::<Scalars, F, S>(simt, params, pass))
            }
        }
    }
}

/// [`Job::settle`](super::Job::settle) for pass number `pass` of a walk.
///
/// # Safety
/// As [`Walker::pass`].
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) unsafe fn settle<F: Fold, S: Simt>(
    simt: &S,
    params: &Params,
    pass: u32,
    is_doubtful: Option<bool>,
) {
    // SAFETY: the caller's contract.
    unsafe {
        params.job.settle::<F, S>(simt, is_doubtful, || {
            Walker::<true>::new(simt, params).pass::<Scalars, F::Exact, S>(simt, params, pass);
        });
    }
}
