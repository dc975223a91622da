//! Short rows, and any outputs whose elements all fit in one box. A block copies one box and
//! finishes its outputs, several for each thread; other blocks keep memory busy meanwhile.

use super::boxes::{Params, Portion, absorb_box, copy_box};
use super::per_thread::{finish_box, list_elements};
use super::{Kernel, Kind};
use crate::BLOCK;
use crate::collective::merge_lanes;
use crate::fold::Fold;
use crate::math::opaque;
use crate::simt::Simt;

/// The piece of the crossing, and the index among [`Params::tiles`], of the box of block `block`.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn piece_and_tile(params: &Params, block: u32) -> (u32, u32) {
    let (crossing, cuts) = (&params.crossing, &params.tiles.pieces);
    let (slow, fast) = crossing.fastest.divide_small(block);
    let (piece, tile) = if crossing.counts_pieces_first != 0 { (fast, slow) } else { (slow, fast) };
    let (rest, early) = crossing.early.divide_small(tile);
    let (late, cut) = cuts.divide_small(rest);
    (piece, (late * crossing.early.get() as u32 + early) * cuts.get() as u32 + cut)
}

/// The kernel. Its team has no layers and no spare threads, and its split has one part.
pub struct Short;

impl Kernel for Short {
    const KIND: Kind = Kind::Short;
    type Params = Params;

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn run<F: Fold, S: Simt>(simt: &S, params: &Params) {
        let (job, size, lane_bits) = (&params.job, params.steps.size, params.job.team.lane_bits);
        let crossing = &params.crossing;
        let (piece, tile) = piece_and_tile(params, simt.block_idx_x());
        let (corner, mut kept) = params.tiles.locate(tile);
        let corner = corner + crossing.piece_step.times(piece.into());
        if piece == crossing.last_piece {
            kept.inner = crossing.last_extent;
        }
        // SAFETY: nothing has used shared memory yet.
        let address = unsafe {
            copy_box(simt, params, job.input.wrapping_add_signed(corner.data), (kept, size), 0)
        };
        let (slot, member) =
            (simt.thread_idx_x() >> lane_bits, simt.thread_idx_x() & ((1 << lane_bits) - 1));
        // Or LLVM would work it out again for every output.
        let first_output = (job.first_output + corner.index) as u64;
        let first_output = (u64::from(opaque((first_output >> 32) as u32)) << 32
            | u64::from(opaque(first_output as u32))) as i64;
        // SAFETY: no thread reads the list before the barrier. It is empty unless the path is per-thread.
        unsafe { list_elements(simt, params) };
        simt.await_copies();
        simt.sync_threads();

        if params.per_thread.len != 0 {
            // SAFETY: the box has arrived.
            return unsafe { finish_box::<F, S>(simt, params, (address, first_output), kept) };
        }

        // A warp goes on for as long as its first lane does.
        let end = kept.outer + (simt.lane_id() >> lane_bits);
        let portion = Portion { member, members: 1 << lane_bits, line: 0, line_gap: 1 };
        let mut index = slot;
        while index < end {
            let exists = (index < kept.outer) & crossing.holds(index, kept);
            // Lanes with no output repeat the first, to keep the others company in the shuffles.
            let (offset, output) = params.outputs.locate_small(if exists { index } else { 0 });
            let mut state = F::identity();
            // SAFETY: the box has arrived, and this is one of its outputs, which only member 0 writes.
            unsafe {
                absorb_box::<F, S, false>(
                    simt,
                    params,
                    (address + offset, job.first_position),
                    size,
                    portion,
                    &mut state,
                );
                state = merge_lanes::<F, S>(simt, lane_bits, state);
                if exists & (member == 0) {
                    job.emit::<F, S>(simt, first_output + output, &state, &job.options);
                }
            }
            index += BLOCK >> lane_bits;
        }
    }
}
