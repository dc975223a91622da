//! Any strides, read one element at a time.

use core::array::from_fn;

use super::walk::{LOADS, Params, Reader, Share, Walker, keeps_up, settle};
use super::{Kernel, Kind};
use crate::element::{Element, MAX_BATCH};
use crate::fold::{Fold, Positions};
use crate::index::Offset;

use crate::simt::Simt;

/// Reads one element at a time. With `AHEAD`, a fold that [`keeps_up`] has the loads of several trips
/// in flight, which takes more registers.
pub(super) struct Scalars<const AHEAD: bool = false>;

impl<const AHEAD: bool> Reader for Scalars<AHEAD> {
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

        let trip = |at: Offset| from_fn(|turn| load(at + gap.times(turn as u64)));
        let last_of_trip = u64::from((LOADS - 1) * share.spacing);

        let mut index = u64::from(share.first);
        let trips = MAX_BATCH / LOADS as usize;
        let advance = run.step.times(share.advance.into());
        while AHEAD
            && const { keeps_up::<F>() }
            && index + (trips as u64 - 1) * u64::from(share.advance) + last_of_trip < run.extent
        {
            let at = run.step.times(index);
            let stored: [[_; LOADS as usize]; MAX_BATCH / LOADS as usize] =
                from_fn(|number| trip(at + advance.times(number as u64)));
            let stored: [_; MAX_BATCH] = from_fn(|index| stored.as_flattened()[index]);
            let mut batch = F::Element::widen_each(stored, options.input);
            F::absorb(state, &mut batch, positions(at), options.typed());
            index += trips as u64 * u64::from(share.advance);
        }
        while index + last_of_trip < run.extent {
            let at = run.step.times(index);
            let mut batch = F::Element::widen_each(trip(at), options.input);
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
                let is_doubtful = walker.pass::<Scalars, F, S>(simt, params, pass);
                settle::<Scalars, F, S>(simt, params, pass, is_doubtful);
            }
        }
    }
}
