//! Any strides, read one element at a time.

use super::walk::{LOADS, Params, Reader, Share, Walker, settle};
use super::{Kernel, Kind};
use crate::element::{Element, MAX_BATCH};
use crate::fold::{Fold, Positions, Value};
use crate::index::{Axis, Offset};
use crate::math::from_fn;
use crate::options::Options;
use crate::simt::{Machine, Simt};

/// Reads one element at a time. With `AHEAD`, an exact sum has the loads of several trips
/// in flight, which takes more registers.
pub(super) struct Scalars<const AHEAD: bool = false>;

impl<const AHEAD: bool> Reader for Scalars<AHEAD> {
    const IS_QUICK: bool = AHEAD;

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn read<F: Fold, S: Simt>(
        simt: &S,
        &run: &Axis,
        options: &Options,
        share: Share,
        absorb: &mut impl FnMut(&mut [Value<F>], Positions),
    ) {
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
        while const { AHEAD && F::DIGITS > 0 }
            && index + (trips as u64 - 1) * u64::from(share.advance) + last_of_trip < run.extent
        {
            let at = run.step.times(index);
            let stored: [[_; LOADS as usize]; MAX_BATCH / LOADS as usize] =
                from_fn(|number| trip(at + advance.times(number as u64)));
            let stored: [_; MAX_BATCH] = from_fn(|index| stored.as_flattened()[index]);
            let mut batch = F::Element::widen_each(stored, options.input);
            absorb(&mut batch, positions(at));
            index += trips as u64 * u64::from(share.advance);
        }
        while index + last_of_trip < run.extent {
            let at = run.step.times(index);
            let mut batch = F::Element::widen_each(trip(at), options.input);
            absorb(&mut batch, positions(at));
            index += u64::from(share.advance);
        }
        while index < run.extent {
            let at = run.step.times(index);
            absorb(&mut F::Element::widen_each([load(at)], options.input), positions(at));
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
    unsafe fn run<F: Fold, S: Machine>(simt: &S, params: &Params) {
        let walker = Walker::<false>::new(simt, params);
        for pass in 0..params.spread.passes {
            // SAFETY: the caller's contract.
            unsafe {
                let is_doubtful = walker.pass::<Scalars<true>, F, S>(simt, params, pass);
                settle::<Scalars, F, S>(simt, params, pass, is_doubtful);
            }
        }
    }
}
