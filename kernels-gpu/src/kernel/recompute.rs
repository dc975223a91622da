//! The second launch of a correctly rounded reduction whose tiles are large and split. It recomputes, with the fold's exact counterpart, the
//! outputs near any that the first launch [flagged](super::Doubts), and usually finds none.

use super::strided::Scalars;
use super::walk::{Params, Walker};
use super::{Kernel, Kind};
use crate::fold::Fold;
use crate::simt::Machine;

/// The kernel. Its kept axes count through the outputs in the order of the result.
pub struct Recompute;

impl Kernel for Recompute {
    const KIND: Kind = Kind::Recompute;
    type Params = Params;

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn run<F: Fold, S: Machine>(simt: &S, params: &Params) {
        // SAFETY: the caller's contract, and the whole block takes each pass.
        unsafe {
            for_each_pass(
                simt,
                params,
                true,
                #[inline(always)]
                |pass| {
                    let walker = Walker::<false>::new(simt, params);
                    walker.pass::<Scalars<true>, F::Exact, S>(simt, params, pass).is_some()
                },
            );
        }
    }
}

/// Takes each pass of a walk, or if it `is_again`, those that an earlier launch flagged. `take` tells whether
/// this block finished the outputs.
///
/// # Safety
/// `params` describes live buffers, and every thread of the block makes this call.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) unsafe fn for_each_pass<S: Machine>(
    simt: &S,
    params: &Params,
    is_again: bool,
    take: impl Fn(u32) -> bool,
) {
    let (job, thread) = (&params.job, simt.thread_idx_x());
    let (doubts, (tile, _)) = (&job.doubts, job.tile_and_part(simt));
    let flag =
        doubts.flags + u64::from(tile.wrapping_mul(doubts.flags_per_tile).wrapping_add(thread)) * 4;
    // SAFETY: each of the tile's flags has one thread, and none is cleared until every block has read it.
    let is_flagged =
        is_again && thread < doubts.flags_per_tile && unsafe { simt.load_global::<u32>(flag) } != 0;
    if is_again && !simt.sync_threads_or(is_flagged) {
        return;
    }
    let (groups, passes) = if is_again {
        (doubts.flags_per_tile, doubts.passes_per_flag)
    } else {
        (1, params.spread.passes)
    };
    for group in 0..groups {
        if !is_again || simt.sync_threads_or(is_flagged && thread == group) {
            let mut is_last = false;
            for pass in group * passes..(group + 1) * passes {
                is_last = take(pass);
            }
            if is_again && is_last && thread == group {
                // SAFETY: a split has one group, and its other blocks have all read the flag by now.
                unsafe {
                    simt.store_global(flag, 0_u32);
                    simt.atomic_add(doubts.tally, 1);
                }
            }
        }
    }
}
