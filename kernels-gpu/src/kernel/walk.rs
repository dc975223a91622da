//! What the [`rows`](super::rows) and [`strided`](super::strided) kernels share: each output's
//! elements form runs along one axis, and its threads spread along a run and across the runs.

use bytemuck::{CheckedBitPattern, NoUninit};

use super::{Job, digits};

use crate::fold::{Fold, Positions, Value};
use crate::index::{Axes, Axis, Divisor, Offset};

use crate::math::opaque;
use crate::options::Options;
use crate::simt::{Address, Simt};

/// Loads that a thread has in flight at once.
pub const LOADS: u32 = 4;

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
    /// Parts of the split that share a run. The rest take other runs.
    pub parts_along: Divisor,
    /// Members of a slot that share a run: a power of two. The rest take other runs.
    pub members_along: u32,
    /// log2 of that.
    pub along_bits: u32,
    /// Runs that are under way at once, across members and parts.
    pub runs_at_once: u32,
    /// How many times a block fills its slots with new outputs. Above 1 only with no split.
    pub passes: u32,
}

/// A thread's share of one run: trips of [`LOADS`] loads.
#[derive(Clone, Copy)]
pub(super) struct Share {
    /// The address of the run's first element.
    pub start: Address,
    /// That element's position.
    pub position: i64,
    /// The index of the thread's first load.
    pub first: u32,
    /// From one load of a trip to the next.
    pub spacing: u32,
    /// From one trip to the next.
    pub advance: u32,
}

/// Reads a thread's share of a run.
pub(super) trait Reader {
    /// Whether a fold's [`digits`] are to be kept in shared memory, to match its pace.
    const IS_QUICK: bool;

    /// Hands batches for the fold `F` to `absorb`.
    ///
    /// # Safety
    /// The run that `share` starts is readable.
    unsafe fn read<F: Fold, S: Simt>(
        simt: &S,
        run: &Axis,
        options: &Options,
        share: Share,
        absorb: &mut impl FnMut(&mut [Value<F>], Positions),
    );
}

/// Where a thread starts on each pass: with the other parts of the split, or `ALONE`.
#[derive(Clone, Copy)]
pub(super) struct Walker<const ALONE: bool> {
    /// Its output on pass 0, or one that never exists if it is a spare thread.
    output: u64,
    /// Its first run.
    pub run: u32,
    load: u32,
    is_leader: bool,
}

impl<const ALONE: bool> Walker<ALONE> {
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn new<S: Simt>(simt: &S, params: &Params) -> Self {
        let (team, spread) = (&params.job.team, &params.spread);
        // Opaque, so that a second walker is worked out again and not held in registers.
        let (seat, (tile, part)) =
            (team.seat(opaque(simt.thread_idx_x())), params.job.tile_and_part(simt));
        let (part_across, part_along) =
            if ALONE { (0, 0) } else { spread.parts_along.divide_small(part) };
        let first_output = u64::from(tile) * u64::from(spread.passes) * team.slots.get();
        Self {
            output: if seat.layer < team.layers {
                first_output + u64::from(seat.slot)
            } else {
                1 << 62
            },
            run: (part_across * team.members() + seat.member) >> spread.along_bits,
            load: part_along * LOADS * spread.members_along
                + (seat.member & (spread.members_along - 1)),
            is_leader: seat.member == 0,
        }
    }

    /// The number of this thread's output on pass number `pass`, if it has one.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn output(self, params: &Params, pass: u32) -> Option<u64> {
        let index = self.output + u64::from(pass) * u64::from(params.job.team.slots.get() as u32);
        (index < params.outputs.count).then_some(index)
    }

    /// Where that output starts.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn locate(self, params: &Params, pass: u32) -> Option<Offset> {
        self.output(params, pass).map(|index| params.outputs.locate(index))
    }

    /// This thread's first load of a run, and from one to the next, if they are to take even steps and not trips.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn evenly(self, spread: &Spread) -> (u32, u32) {
        let member = self.load & (spread.members_along - 1);
        (
            (self.load - member) / LOADS + member,
            spread.members_along * spread.parts_along.get() as u32,
        )
    }

    /// Absorbs this thread's share of the output at `origin`.
    ///
    /// # Safety
    /// As [`pass`](Self::pass), and `origin` comes from [`locate`](Self::locate).
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) unsafe fn read<R: Reader, F: Fold, S: Simt>(
        self,
        simt: &S,
        params: &Params,
        origin: Option<Offset>,
        state: &mut F::State,
    ) {
        let options = &params.job.options;
        // SAFETY: the caller's contract.
        unsafe {
            if const { R::IS_QUICK && F::DIGITS > 0 } {
                digits::in_turns::<F, S>(simt, state, |mut column| {
                    self.feed::<R, F, S>(simt, params, origin, |batch, _| {
                        column.absorb(batch, options)
                    });
                });
            } else {
                self.feed::<R, F, S>(simt, params, origin, |batch, positions| {
                    F::absorb(state, batch, positions, options.typed());
                });
            }
        }
    }

    /// Hands this thread's share of the output at `origin` to `absorb`.
    ///
    /// # Safety
    /// As [`read`](Self::read).
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn feed<R: Reader, F: Fold, S: Simt>(
        self,
        simt: &S,
        params: &Params,
        origin: Option<Offset>,
        mut absorb: impl FnMut(&mut [Value<F>], Positions),
    ) {
        let (job, spread) = (&params.job, &params.spread);
        let Some(origin) = origin else { return };
        let mut run = u64::from(self.run);
        while run < params.runs.count {
            let Offset { data, index } = params.runs.locate(run);
            let share = Share {
                start: job.input.wrapping_add_signed(origin.data + data),
                position: job.first_position + index,
                first: self.load,
                spacing: spread.members_along,
                advance: if ALONE { 1 } else { spread.parts_along.get() as u32 }
                    * LOADS
                    * spread.members_along,
            };
            // SAFETY: this is a run of one of the outputs.
            unsafe { R::read::<F, S>(simt, &params.run, &job.options, share, &mut absorb) };
            run += u64::from(if ALONE {
                job.team.members() >> spread.along_bits
            } else {
                spread.runs_at_once
            });
        }
    }

    /// [`Job::conclude`] for the output at `origin`.
    ///
    /// # Safety
    /// As [`pass`](Self::pass), and `origin` comes from [`locate`](Self::locate).
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) unsafe fn conclude<F: Fold, S: Simt>(
        self,
        simt: &S,
        params: &Params,
        origin: Option<Offset>,
        state: &mut F::State,
    ) -> Option<bool> {
        let job = &params.job;
        let output =
            origin.filter(|_| self.is_leader).map_or(-1, |origin| job.first_output + origin.index);
        // SAFETY: the caller's contract.
        unsafe { job.conclude::<F, S, ALONE>(simt, state, output, || job.tile_and_part(simt)) }
    }

    /// Reduces the outputs that this block has in its slots on pass number `pass`. Returns what
    /// [`Job::conclude`] does.
    ///
    /// # Safety
    /// `params` describes live buffers, and the launch has the grid and shared memory planned for it.
    /// Every thread of the block makes this call.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) unsafe fn pass<R: Reader, F: Fold, S: Simt>(
        self,
        simt: &S,
        params: &Params,
        pass: u32,
    ) -> Option<bool> {
        let (origin, mut state) = (self.locate(params, pass), F::identity());
        // SAFETY: the caller's contract.
        unsafe {
            self.read::<R, F, S>(simt, params, origin, &mut state);
            self.conclude::<F, S>(simt, params, origin, &mut state)
        }
    }
}

/// [`Job::settle`](super::Job::settle) for pass number `pass` of a walk.
///
/// # Safety
/// As [`Walker::pass`].
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) unsafe fn settle<R: Reader, F: Fold, S: Simt>(
    simt: &S,
    params: &Params,
    pass: u32,
    is_doubtful: Option<bool>,
) {
    // SAFETY: the caller's contract.
    unsafe {
        params.job.settle::<F, S>(simt, is_doubtful, || {
            Walker::<true>::new(simt, params).pass::<R, F::Exact, S>(simt, params, pass);
        });
    }
}
