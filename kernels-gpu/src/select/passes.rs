//! Outputs of any length, which are read once for each digit of a key.
//!
//! Each quantile of each output has two searches, for the ranks on either side of it. One whose interval is that of
//! the search before it counts nothing, and uses that one's histogram.
//!
//! A block that has a tile to itself makes all the rounds. A tile that is split takes a launch for each: its
//! blocks add up their histograms in the scratch memory, and the last to arrive narrows the searches.

use core::array::from_fn;
use core::marker::PhantomData;

use bytemuck::{CheckedBitPattern, NoUninit, Zeroable};

use super::Task;
use super::histogram::{Search, Seat, Teams};
use super::key::{Stored, Unsigned};
use super::reader::{BATCH, Reader};
use crate::BLOCK;
use crate::collective::{arrives_last, load_partial, store_partial};
use crate::index::Divisor;
use crate::kernel::{Helper, Kind};
use crate::simt::{Address, Machine, Vector};

const VECTOR: u64 = size_of::<Vector>() as u64;

/// The kernel's parameters. An output has at least two teams for each quantile.
#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Params {
    /// What to find.
    pub task: Task,
    /// How to read.
    pub reader: Reader,
    /// Blocks that share a tile. None reads 2^32 elements.
    pub parts: Divisor,
    /// [`tile_bytes`](Self::tile_bytes) for each tile, if they are split.
    pub scratch: Address,
    /// The low bits of a key that earlier launches have left open. With none, the launch has a block for
    /// each tile, and only zeroes the scratch memory.
    pub bits: u32,
    /// Nonzero to read from the end, where the pass before has left some of the input in the cache.
    pub backwards: u32,
    /// The searches of a tile, output by output. Every thread is in one.
    pub teams: Teams,
    /// Zero.
    pub padding: u32,
}

impl Params {
    /// The scratch memory of a tile: a ticket, then the searches, then their bins as `u64`s.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn tile_bytes(&self) -> u64 {
        self.merged_quad((self.teams.count, 0), 0)
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn saved_search(&self, team: u32) -> u64 {
        VECTOR + u64::from(team) * size_of::<Search>() as u64
    }

    /// As [`Teams::quad`], in a tile's scratch memory.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn merged_quad(&self, (team, lane): Seat, index: u32) -> u64 {
        let quad = (team << self.teams.lane_bits | lane) * self.teams.quads() + index;
        self.saved_search(self.teams.count) + u64::from(quad) * 2 * VECTOR
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn seat<S: Machine>(&self, simt: &S) -> Seat {
        let (thread, lane_bits) = (simt.thread_idx_x(), self.teams.lane_bits);
        (thread >> lane_bits, thread & ((1 << lane_bits) - 1))
    }

    /// log2 of the searches of one output.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn search_bits(&self) -> u32 {
        self.reader.member_bits - self.teams.lane_bits
    }

    /// The first key of the interval of `team`.
    ///
    /// # Safety
    /// As [`Teams::search`].
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn low<K: Unsigned, S: Machine>(&self, simt: &S, team: u32) -> K {
        // SAFETY: the caller's contract.
        unsafe { simt.load_shared(self.teams.mailbox(team)) }
    }

    /// Counts this block's part of its tile, for intervals of so many `bits`.
    ///
    /// # Safety
    /// As [`Helper::run`], and barriers part this from all else in shared memory.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn count<B: Stored, S: Machine>(&self, simt: &S, bits: u32, backwards: bool) {
        let Self { task, reader, teams, parts, .. } = self;
        let (order, (tile, part)) = (&task.ranking.order, parts.divide_small(simt.block_idx_x()));
        let (slot, member) = reader.seat(simt.thread_idx_x());
        let start = task.start_of(u64::from(tile) * u64::from(reader.slots()) + u64::from(slot));
        let (first_team, mut turn) = (slot << self.search_bits(), u64::from(part));
        while turn < reader.trips() {
            let trip = if backwards { reader.trips() - 1 - turn } else { turn };
            // SAFETY: the caller's contract.
            unsafe {
                let keys = reader.batch::<B, S>(simt, order, start, (trip, member));
                let four = |first: usize| from_fn(|index| keys[first + index]);
                if bits == B::BITS {
                    let bins = teams.bins(first_team, bits);
                    for first in 0..BATCH / 4 {
                        bins.tally_all(simt, order, four(4 * first));
                    }
                } else {
                    let mut before = None;
                    for team in first_team..first_team + 2 * task.quantiles as u32 {
                        let low: B::Key = self.low(simt, team);
                        if before.replace(low) != Some(low) {
                            let bins = teams.bins(team, bits);
                            for first in 0..BATCH / 4 {
                                bins.tally(simt, low, four(4 * first));
                            }
                        }
                    }
                }
            }
            turn += parts.get();
        }
    }

    /// Adds this block's bins to those of its tile, at `scratch`. Tells whether it is the last to.
    ///
    /// # Safety
    /// As [`Helper::run`]. Every thread calls this, after a barrier.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn hand_in<S: Machine>(&self, simt: &S, scratch: Address) -> bool {
        let seat = self.seat(simt);
        // SAFETY: the caller's contract. Until the last block arrives, only atomics touch those bins.
        unsafe {
            for index in 0..self.teams.quads() {
                let counts: Vector = simt.load_shared(self.teams.quad(seat, index));
                for bin in 0..counts.len() {
                    if counts[bin] != 0 {
                        let address = scratch + self.merged_quad(seat, index) + 8 * bin as u64;
                        simt.add_wide(address, counts[bin].into());
                    }
                }
            }
            arrives_last(simt, scratch, self.parts.get() as u32)
        }
    }

    /// Narrows the searches by the block's own bins, or by those at `merged`, which it zeroes again.
    ///
    /// # Safety
    /// Every thread calls this, after a barrier. No other block uses `merged` any more.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn narrow<B: Stored, S: Machine>(&self, simt: &S, bits: u32, merged: Option<Address>) {
        let Self { task, teams, .. } = self;
        let seat @ (team, lane) = self.seat(simt);
        let first_team = team >> self.search_bits() << self.search_bits();
        // Spare teams repeat the last search.
        let own = (team - first_team).min(2 * task.quantiles as u32 - 1);
        // SAFETY: the caller's contract. Barriers part the reads from the writes.
        unsafe {
            let (search, mut counter) = (teams.search(simt, team), first_team + own);
            while counter > first_team && self.low::<u64, S>(simt, counter - 1) == search.low {
                counter -= 1;
            }
            let quad = |index: u32| match merged {
                None => {
                    simt.load_shared::<Vector>(teams.quad((counter, lane), index)).map(u64::from)
                }
                Some(scratch) => {
                    let at = scratch + self.merged_quad((counter, lane), index);
                    bytemuck::cast([at, at + VECTOR].map(|at| simt.load_global::<Vector>(at)))
                }
            };
            let wanted = |ranked| {
                let [lower, upper] = task.place(own / 2, ranked).ranks();
                if own % 2 == 1 { upper } else { lower }
            };
            let next = teams.narrow::<B, u64, S>(
                simt,
                (lane, quad),
                (search, bits),
                (task.ranking.count, wanted),
            );
            simt.sync_threads();
            if let Some(next) = next {
                teams.post(simt, team, next);
            }
            if let Some(scratch) = merged {
                for half in 0..2 * teams.quads() {
                    let at = scratch + self.merged_quad(seat, 0) + u64::from(half) * VECTOR;
                    simt.store_global(at, [0_u32; 4]);
                }
            }
            simt.sync_threads();
        }
    }

    /// Writes the results of `tile`.
    ///
    /// # Safety
    /// As [`Helper::run`]. Its searches have ended, before a barrier.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn finish<S: Machine>(&self, simt: &S, tile: u32) {
        let (task, team) = (&self.task, 2 * simt.thread_idx_x());
        let (slot, quantile) =
            (team >> self.search_bits(), (team & ((1 << self.search_bits()) - 1)) / 2);
        let output = u64::from(tile) * u64::from(self.reader.slots()) + u64::from(slot);
        if team < self.teams.count && output < task.kept.count && quantile < task.quantiles as u32 {
            // SAFETY: the caller's contract, and each pair of searches has one thread.
            unsafe {
                let [lower, upper] = [team, team + 1].map(|team| self.teams.search(simt, team));
                let place = task.place(quantile, lower.ranked);
                let bits = task.ranking.result(place, lower.ranked, [lower.low, upper.low]);
                task.store(simt, (output, quantile), bits);
            }
        }
    }
}

/// The kernel, for elements stored as `B`.
pub struct Passes<B>(PhantomData<B>);

impl<B: Stored> Helper for Passes<B> {
    const KIND: Kind = Kind::Passes;
    const RESIDENT_BLOCKS: u32 = if B::BITS == 64 { 2 } else { 4 };
    type Params = Params;

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn run<S: Machine>(simt: &S, params: &Params) {
        let (teams, is_split) = (params.teams, params.parts.get() > 1);
        let scratch_of = |tile: u32| params.scratch + u64::from(tile) * params.tile_bytes();
        let tile = || params.parts.divide_small(simt.block_idx_x()).0;
        let saved = |vector: usize| {
            scratch_of(tile()) + params.saved_search(params.seat(simt).0) + vector as u64 * VECTOR
        };
        let (mut bits, mut backwards) = (params.bits, params.backwards != 0);
        // SAFETY: the caller's contract. A search is saved only once every block of the tile has
        // read it and arrived.
        unsafe {
            if bits == 0 {
                let mut at = u64::from(simt.thread_idx_x()) * VECTOR;
                while at < params.tile_bytes() {
                    simt.store_global(scratch_of(simt.block_idx_x()) + at, [0_u32; 4]);
                    at += u64::from(BLOCK) * VECTOR;
                }
                return;
            }
            if let (team, 0) = params.seat(simt) {
                let mut search = Search::zeroed();
                if bits < B::BITS {
                    load_partial(simt, saved, &mut search);
                }
                teams.post(simt, team, search);
            }
            loop {
                teams.clear(simt, params.seat(simt));
                simt.sync_threads();
                params.count::<B, S>(simt, bits, backwards);
                simt.sync_threads();
                if is_split && !params.hand_in(simt, scratch_of(tile())) {
                    return;
                }
                params.narrow::<B, S>(simt, bits, is_split.then(|| scratch_of(tile())));
                (bits, backwards) = (teams.bits_after(bits), !backwards);
                if bits == 0 {
                    return params.finish(simt, tile());
                }
                if is_split {
                    if let (team, 0) = params.seat(simt) {
                        store_partial(simt, saved, &teams.search(simt, team));
                    }
                    return;
                }
            }
        }
    }
}
