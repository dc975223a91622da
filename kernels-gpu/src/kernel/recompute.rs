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
        let (job, thread) = (&params.job, simt.thread_idx_x());
        let doubts = &job.doubts;
        let (tile, _) = job.tile_and_part(simt);
        let flag = doubts.flags + u64::from(tile * doubts.flags_per_tile + thread) * 4;
        // SAFETY: each of the tile's flags has one thread, and none is cleared until every block has read it.
        let is_flagged =
            thread < doubts.flags_per_tile && unsafe { simt.load_global::<u32>(flag) } != 0;
        if !simt.sync_threads_or(is_flagged) {
            return;
        }
        let walker = Walker::<false>::new(simt, params);
        for group in 0..doubts.flags_per_tile {
            if simt.sync_threads_or(is_flagged && thread == group) {
                let mut is_last = false;
                for pass in group * doubts.passes_per_flag..(group + 1) * doubts.passes_per_flag {
                    // SAFETY: the caller's contract; the whole block gets here.
                    is_last =
                        unsafe { walker.pass::<Scalars<true>, F::Exact, S>(simt, params, pass) }
                            .is_some();
                }
                if is_last && thread == group {
                    // SAFETY: a split has one group, and its other blocks have all read the flag by now.
                    unsafe {
                        simt.store_global(flag, 0_u32);
                        simt.atomic_add(doubts.tally, 1);
                    }
                }
            }
        }
    }
}
