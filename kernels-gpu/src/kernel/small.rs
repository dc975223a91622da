//! Small inputs with few outputs, each of whose elements lie along one axis. The time is then that of
//! one thread's instructions, one after another, so this kernel has as few as it can: a fixed team,
//! 32-bit indices, and parameters that fit in a few cache lines.

use bytemuck::{CheckedBitPattern, NoUninit};

use super::{Job, Kernel, Kind};
use crate::BLOCK;
use crate::collective::{Group, Team, hand_over, merge_block, merge_lanes};
use crate::element::Element;
use crate::fold::{Fold, Positions};
use crate::index::{Divisor, Offset};
use crate::math::{from_fn, opaque};
use crate::simt::{Machine, Simt, WARP};

/// Loads that a thread has in flight at once.
pub const LOADS: u32 = 4;
/// A whole block shares one output.
pub const TEAM: Team = Team { slots: Divisor::ONE, lane_bits: WARP.ilog2(), layers: BLOCK / WARP };
/// One warp gathers the states of a split.
const GATHERERS: Team = Team { layers: 1, ..TEAM };

/// The kernel's parameters.
#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Params {
    /// From one output to the next.
    pub output_step: Offset,
    /// What each element adds to the position.
    pub position_step: i64,
    /// Bytes from one element to the next.
    pub stride: u32,
    /// Elements in an output: under 2^31.
    pub len: u32,
    /// The buffers, the fold's options, and a split whose tree has one level.
    pub job: Job,
}

/// Absorbs this block's share of output `tile`, and merges it into thread 0.
///
/// # Safety
/// As [`Kernel::run`], for every thread of the block.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn read<F: Fold, S: Simt>(
    simt: &S,
    params: &Params,
    tile: u32,
    (part, parts): (u32, u32),
    state: &mut F::State,
) {
    let (job, thread) = (&params.job, simt.thread_idx_x());
    let start = job.input.wrapping_add_signed(params.output_step.data * i64::from(tile));
    let mut first = part * LOADS * BLOCK + thread;
    while first < params.len {
        let stored: [_; LOADS as usize] = from_fn(|turn| {
            // Past the end it reads the last again, so that no branch stands between the loads.
            let index = (first + turn as u32 * BLOCK).min(params.len - 1);
            // SAFETY: that is one of the output's elements.
            unsafe { simt.load_input(start + u64::from(index) * u64::from(params.stride)) }
        });
        let mut values = F::Element::widen_each(stored, job.options.input);
        let positions = |index: u32| Positions {
            first: job.first_position + params.position_step * i64::from(index),
            step: params.position_step * i64::from(BLOCK),
        };
        if first + (LOADS - 1) * BLOCK < params.len {
            F::absorb(state, &mut values, positions(first), job.options.typed());
        } else {
            let mut index = first;
            while index < params.len {
                F::absorb(state, &mut [values[0]], positions(index), job.options.typed());
                values = [values[1], values[2], values[3], values[3]];
                index += BLOCK;
            }
        }
        first += parts * LOADS * BLOCK;
    }
    // SAFETY: the caller's contract.
    unsafe { merge_block::<F, S>(simt, &TEAM, TEAM.seat(thread), state) }
}

/// The kernel. It never has a second launch.
pub struct Small;

impl Kernel for Small {
    const KIND: Kind = Kind::Small;
    type Params = Params;

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn run<F: Fold, S: Machine>(simt: &S, params: &Params) {
        let (job, thread) = (&params.job, simt.thread_idx_x());
        let ((tile, part), parts) = (job.tile_and_part(simt), job.split.parts.get() as u32);
        let output = job.first_output + params.output_step.index * i64::from(tile);
        // SAFETY: the caller's contract. Only thread 0 of one block writes an output, and whether a
        // block goes on is the same for all its threads.
        unsafe {
            let mut state = F::identity();
            read::<F, S>(simt, params, tile, (part, parts), &mut state);
            if parts > 1 {
                let group =
                    Group { ticket: tile, first_block: tile * parts, spacing: 1, blocks: parts };
                let seat = GATHERERS.seat(thread);
                if !hand_over::<F, S>(simt, &GATHERERS, &job.split, seat, group, part, &mut state) {
                    return;
                }
                merge_lanes::<F, S>(simt, GATHERERS.lane_bits, &mut state);
            }
            let is_doubtful =
                opaque(thread) == 0 && !job.emit::<F, S>(simt, output, &state, &job.options);
            job.settle::<F, S>(simt, Some(is_doubtful), || {
                let mut state = F::Exact::identity();
                read::<F::Exact, S>(simt, params, tile, (0, 1), &mut state);
                // Were this known to be the test above, LLVM would give thread 0 its own copy of every
                // barrier between the two.
                if opaque(thread) == 0 {
                    job.emit::<F::Exact, S>(simt, output, &state, &job.options);
                }
            });
        }
    }
}
