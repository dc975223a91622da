//! What the [`rows`](super::rows) and [`strided`](super::strided) kernels share: each output's
//! elements form runs along one axis, and its threads spread along a run and across the runs.

use bytemuck::{CheckedBitPattern, NoUninit};

use super::Job;
use crate::collective::Seat;
use crate::fold::Fold;
use crate::index::{Axes, Axis, Divisor, Offset};
use crate::math::opaque;
use crate::simt::{Address, Simt};

/// Loads that a thread has in flight at once.
pub const BATCH: u32 = 4;

/// The parameters of a walk.
#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Params {
    /// The buffers, the fold's options and the sharing of outputs.
    pub job: Job,
    /// The reduced axis that runs lie along.
    pub run: Axis,
    /// How outputs' threads spread over runs.
    pub spread: Spread,
    /// The kept axes.
    pub outputs: Axes,
    /// The other reduced axes.
    pub runs: Axes,
}

/// How the threads of one output spread over its runs.
#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Spread {
    /// Members of a slot that share a run. The rest take other runs.
    pub members_along: Divisor,
    /// Ways of the split that share a run. The rest take other runs.
    pub ways_along: Divisor,
    /// Runs that are under way at once, across members and ways.
    pub runs_at_once: u32,
    /// How many times a block fills its slots with new outputs. Above 1 only with no split.
    pub passes: u32,
}

/// A thread's share of one run: batches of [`BATCH`] loads.
#[derive(Clone, Copy)]
pub(super) struct Share {
    /// The address of the run's first element.
    pub start: Address,
    /// That element's rank.
    pub rank: i64,
    /// The index of the thread's first load.
    pub first: u32,
    /// From one load of a batch to the next.
    pub spacing: u32,
    /// From one batch to the next.
    pub advance: u32,
}

/// Reads a thread's share of a run.
pub(super) trait Reader {
    /// # Safety
    /// The run that `share` starts is readable.
    unsafe fn read<F: Fold, S: Simt>(simt: &S, params: &Params, share: Share, state: &mut F::State);
}

/// The state of this thread's share of the output whose first element is at `origin`.
///
/// # Safety
/// That output's elements are readable.
#[inline(always)]
unsafe fn gather<R: Reader, F: Fold, S: Simt, const ALONE: bool>(
    simt: &S,
    params: &Params,
    seat: Seat,
    way: u32,
    origin: Address,
) -> F::State {
    let Spread { members_along, ways_along, runs_at_once, .. } = &params.spread;
    let (member_across, member_along) = members_along.divide_small(seat.member);
    let (way_across, way_along) = if ALONE { (0, 0) } else { ways_along.divide_small(way) };
    let spacing = members_along.get() as u32;
    let (members_across, _) = members_along.divide_small(params.job.team.members());
    let mut run = u64::from(way_across * members_across + member_across);
    let mut state = F::identity();
    while run < params.runs.count {
        let Offset { data, tag } = params.runs.locate(run);
        let share = Share {
            start: origin.wrapping_add_signed(data),
            rank: params.job.first_rank + tag,
            first: way_along * BATCH * spacing + member_along,
            spacing,
            advance: if ALONE { 1 } else { ways_along.get() as u32 } * BATCH * spacing,
        };
        // SAFETY: this run is one of the output's.
        unsafe { R::read::<F, S>(simt, params, share, &mut state) };
        run += u64::from(if ALONE { members_across } else { *runs_at_once });
    }
    state
}

/// Reduces the outputs that this block has in its slots on pass number `pass`: with the other ways
/// of the split, or `ALONE`. Returns what [`Job::conclude`] does.
///
/// # Safety
/// `params` describes live buffers, and the launch has the grid and shared memory planned for it.
/// Every thread of the block makes this call.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) unsafe fn pass<R: Reader, F: Fold, S: Simt, const ALONE: bool>(
    simt: &S,
    params: &Params,
    pass: u32,
) -> Option<bool> {
    let job = &params.job;
    // Worked out at each use, which is cheaper than holding it in registers through the hot loop.
    let place = || {
        (
            job.team.seat(opaque(simt.thread_idx_x())),
            job.split.ways.divide_small(opaque(simt.block_idx_x())),
        )
    };
    let (seat, (tile, way)) = place();
    let index = (u64::from(tile) * u64::from(params.spread.passes) + u64::from(pass))
        * job.team.slots.get()
        + u64::from(seat.slot);
    let (mut state, mut output) = (F::identity(), None);
    if index < params.outputs.count && seat.layer < job.team.layers {
        let Offset { data, tag } = params.outputs.locate(index);
        // SAFETY: `index` is one of the outputs.
        state = unsafe {
            gather::<R, F, S, ALONE>(simt, params, seat, way, job.input.wrapping_add_signed(data))
        };
        output = Some(job.first_output + tag);
    }
    let (seat, block) = place();
    // SAFETY: the caller's contract.
    unsafe { job.conclude::<F, S>(simt, seat, (!ALONE).then_some(block), state, output) }
}
