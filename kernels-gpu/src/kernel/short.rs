//! Short rows, and any outputs whose elements all fit in one box. A block copies one box and
//! finishes its outputs, several for each thread; other blocks keep memory busy meanwhile.

use super::boxes::{Params, Portion, Size, absorb_box, copy_box, landing};
use super::per_thread::{finish_box, list_elements};
use super::singly::Singly;
use super::{Kernel, Kind};
use crate::BLOCK;
use crate::collective::merge_lanes;
use crate::fold::Fold;
use crate::index::Offset;
use crate::math::opaque;
use crate::simt::{Machine, Simt};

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
    unsafe fn run<F: Fold, S: Machine>(simt: &S, params: &Params) {
        // SAFETY: the caller's contract. Nothing has used shared memory before the copy and the list,
        // and nothing writes it after their barrier.
        unsafe {
            let (first, kept) = locate_box(params, simt.block_idx_x());
            let origin = params.job.input.wrapping_add_signed(first.data);
            copy_box(simt, params, origin, (kept, params.steps.size), 0);
            list_elements(simt, params);
            let place = place_of(simt, params, first);
            simt.await_copies();
            simt.sync_threads();

            let is_doubtful =
                finish_outputs::<F, S, false>(simt, params, place, kept, simt.thread_idx_x());
            params.job.settle::<F, S>(simt, Some(is_doubtful), || {
                // Found again, so that the first pass need not hold them in registers.
                let (first, kept) = locate_box(params, opaque(simt.block_idx_x()));
                let (place, thread) = (place_of(simt, params, first), opaque(simt.thread_idx_x()));
                finish_outputs::<F::Exact, S, true>(simt, params, place, kept, thread);
            });
        }
    }
}

/// Where the box of block `block` starts, and its size along the kept axes.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn locate_box(params: &Params, block: u32) -> (Offset, Size) {
    let crossing = &params.crossing;
    let (piece, tile) = piece_and_tile(params, block);
    let (corner, mut kept) = params.tiles.locate(tile);
    if piece == crossing.last_piece {
        kept.inner = crossing.last_extent;
    }
    (corner + crossing.piece_step.times(piece.into()), kept)
}

/// For the box that starts at `first`: where its copy is, and the index of its first output.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn place_of<S: Simt>(simt: &S, params: &Params, first: Offset) -> (u32, i64) {
    let address = landing(simt, params, params.job.input.wrapping_add_signed(first.data), 0);
    // Or LLVM would work it out again for every output.
    let output = (params.job.first_output + first.index) as u64;
    (
        address,
        (u64::from(opaque((output >> 32) as u32)) << 32 | u64::from(opaque(output as u32))) as i64,
    )
}

/// Finishes this `thread`'s outputs of a box, at first or `AGAIN`, and tells whether any is in doubt.
///
/// # Safety
/// The box has arrived at `address`, and a barrier has passed since [`list_elements`].
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn finish_outputs<F: Fold, S: Simt, const AGAIN: bool>(
    simt: &S,
    params: &Params,
    (address, first_output): (u32, i64),
    kept: Size,
    thread: u32,
) -> bool {
    let (job, per_thread, lane_bits) = (&params.job, &params.per_thread, params.job.team.lane_bits);
    let (mut origin, mut position, mut size) = (address, job.first_position, params.steps.size);
    let mut step = params.line_step;
    if per_thread.len != 0 {
        if !AGAIN {
            // SAFETY: the caller's contract.
            return unsafe { finish_box::<F, S>(simt, params, (address, first_output), kept) };
        }
        // That path's plan has a line for each element. Along one axis, they are quicker read as one.
        (origin, position) = (address + per_thread.origin, 0);
        (size.inner, size.outer) = (1, per_thread.len);
        if let Some(only) = params.lines.only_step() {
            (size.inner, size.outer, step) = (per_thread.len, 1, only);
        }
    }
    let (slot, member) = (thread >> lane_bits, thread & ((1 << lane_bits) - 1));
    // A warp goes on for as long as its first lane does.
    let end = kept.outer + (simt.lane_id() >> lane_bits);
    let portion = Portion { member, members: 1 << lane_bits, line: 0, line_gap: 1 };
    let (mut index, mut is_doubtful) = (slot, false);
    while index < end {
        let exists = (index < kept.outer) & params.crossing.holds(index, kept);
        // Lanes with no output repeat the first, to keep the others company in the shuffles.
        let (offset, output) = params.outputs.locate_small(if exists { index } else { 0 });
        let (first, writes) = ((origin + offset, position), exists & (member == 0));
        // SAFETY: the box has arrived, and this is one of its outputs, which only member 0 writes.
        unsafe {
            let singly = Singly::<F, S>::new(simt, params, first, (size, step), portion);
            if AGAIN && let Some(bits) = F::reread(&singly, job.count, job.options.typed()) {
                if writes {
                    job.store(simt, first_output + output, job.options.result_size, bits);
                }
            } else {
                let mut state = F::identity();
                if AGAIN {
                    singly.absorb(&mut state)
                } else {
                    absorb_box::<F, S, false>(simt, params, first, size, portion, &mut state)
                }
                merge_lanes::<F, S>(simt, lane_bits, &mut state);
                if writes {
                    is_doubtful |=
                        !job.emit::<F, S>(simt, first_output + output, &state, &job.options);
                }
            }
        }
        index += BLOCK >> lane_bits;
    }
    is_doubtful
}
