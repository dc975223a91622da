//! Columns, and any outputs whose elements fill more than one box. Each thread keeps one output's
//! state while boxes stream past it: one is read from shared memory while the next arrives.

use super::boxes::{Params, Portion, Size, absorb_box, copy_box};
use super::singly::Singly;
use super::{Kernel, Kind, fresh};
use crate::fold::Fold;
use crate::math::opaque;
use crate::simt::{Machine, Simt};

/// The kernel.
pub struct Columns;

impl Kernel for Columns {
    const KIND: Kind = Kind::Columns;
    type Params = Params;

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn run<F: Fold, S: Machine>(simt: &S, params: &Params) {
        // SAFETY: the caller's contract.
        unsafe {
            let is_doubtful = reduce_tile::<F, S, false>(simt, params);
            params.job.settle::<F, S>(simt, is_doubtful, || {
                reduce_tile::<F::Exact, S, true>(simt, params);
            });
        }
    }
}

/// Reduces this block's tile, with the other parts of the split, or again and `ALONE`. Returns what
/// [`Job::conclude`](super::Job::conclude) does.
///
/// # Safety
/// As [`Kernel::run`], and no thread is using shared memory.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn reduce_tile<F: Fold, S: Simt, const ALONE: bool>(
    simt: &S,
    params: &Params,
) -> Option<bool> {
    let job = &params.job;
    let tile_and_part = || {
        let (part, tile) = params.tiles.count.divide_small(fresh::<ALONE>(simt.block_idx_x()));
        (tile, if ALONE { 0 } else { part })
    };
    let (tile, part) = tile_and_part();
    let (corner, kept) = params.tiles.locate(tile);
    // This thread's seat, and where its output is in a box and in the tile, if it has one.
    let find_output = |thread: u32| {
        let seat = job.team.seat(thread);
        let exists = seat.layer < job.team.layers && seat.slot < kept.outer;
        (seat, exists, params.outputs.locate_small(if exists { seat.slot } else { 0 }))
    };
    let (seat, has_output, (offset, _)) = find_output(fresh::<ALONE>(simt.thread_idx_x()));

    let portion = if params.layers_take_lines != 0 {
        let members = 1 << job.team.lane_bits;
        Portion {
            member: seat.member & (members - 1),
            members,
            line: seat.layer,
            line_gap: job.team.layers,
        }
    } else {
        Portion { member: seat.member, members: job.team.members(), line: 0, line_gap: 1 }
    };

    let mut state = F::identity();
    let (mut step, mut buffer) = (part, 0);
    // The box that has arrived: at first, one with no elements.
    let mut arrived = ((0, 0), Size { inner: 0, outer: 0, ..kept });
    loop {
        let (first, size) = arrived;
        let is_last = step >= params.steps.count.get() as u32;
        if !is_last {
            let (along, size) = params.steps.locate(step);
            let origin = job.input.wrapping_add_signed(corner.data + along.data);
            // SAFETY: a barrier has passed since this buffer was read.
            let address = unsafe { copy_box(simt, params, origin, (kept, size), buffer) };
            arrived = ((address + offset, job.first_position + along.index), size);
        }
        if has_output {
            // SAFETY: that box has arrived, and this is one of its outputs.
            unsafe {
                if ALONE {
                    Singly::<F, S>::new(simt, params, first, (size, params.line_step), portion)
                        .absorb(&mut state)
                } else {
                    absorb_box::<F, S, true>(simt, params, first, size, portion, &mut state)
                }
            }
        }
        if is_last {
            break;
        }
        (step, buffer) = (
            step + if ALONE { 1 } else { job.split.parts.get() as u32 },
            params.buffer_bytes - buffer,
        );
        simt.await_copies();
        simt.sync_threads();
    }
    // Found again, which is cheaper than holding it in registers through the loop.
    let (seat, has_output, (_, index)) = find_output(opaque(simt.thread_idx_x()));
    let output =
        if has_output && seat.member == 0 { job.first_output + corner.index + index } else { -1 };
    // SAFETY: the caller's contract.
    unsafe { job.conclude::<F, S, ALONE>(simt, &mut state, output, tile_and_part) }
}
