//! A stable radix sort of the rows' numbers by their ids, and the offsets of the groups in that list.
//!
//! Each pass sorts by one digit in two launches: one counts, and one places. A warp takes the same
//! run of the list in both. Rows that are in no group go last.

use core::array::from_fn;

use bytemuck::{CheckedBitPattern, NoUninit};

use super::{Integers, of_lane, partition_point, thread_in_grid};
use crate::BLOCK;
use crate::kernel::{Helper, Kind};
use crate::simt::{Address, FULL_MASK, Machine, WARP};

/// Bits in a digit. A block has a thread for each value of one.
pub const DIGIT_BITS: u32 = BLOCK.ilog2();
/// Rows that a lane has in flight at once.
const LOADS: usize = 8;
/// Rows that a warp takes at once.
pub const TRIP: u32 = LOADS as u32 * WARP;
const WARPS: u32 = BLOCK / WARP;
/// A counter for each warp and digit, and a total for each warp.
pub const SHARED_BYTES: u32 = (WARPS * BLOCK + WARPS) * 4;
/// What a block counts: each digit for each of its warps, and for all of them.
pub const COUNT_BYTES: u64 = ((WARPS + 1) * BLOCK * 4) as u64;
/// Stands for the list in which row `i` is number `i`.
pub const UNSORTED: u64 = u64::MAX;

/// What a launch does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(u32)]
pub enum Step {
    /// Counts the digits.
    Count,
    /// Writes the list in their order.
    Place,
    /// Writes the offsets, with a thread for each.
    Bound,
}

/// The kernel's parameters. Lists and offsets are `u32`s, at places in the scratch memory.
#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Params {
    /// The memory that the launches of a plan share.
    pub scratch: Address,
    /// One for each row.
    pub ids: Integers,
    /// The list to read, or [`UNSORTED`].
    pub from: u64,
    /// The list or the offsets to write.
    pub to: u64,
    /// [`COUNT_BYTES`] for each block.
    pub counts: u64,
    /// Rows for each warp: whole trips.
    pub share: u64,
    /// How many rows: at least 1.
    pub rows: u32,
    /// How many groups.
    pub groups: u32,
    /// The first group whose offset is wanted.
    pub first_group: u32,
    /// How many offsets are wanted.
    pub offsets: u32,
    /// Bits below this pass's digit.
    pub shift: u32,
    /// What to do.
    pub step: Step,
}

impl Params {
    /// The rows at `places` in the list, and their groups.
    ///
    /// # Safety
    /// The places are in the list.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn read<S: Machine, const N: usize>(&self, simt: &S, places: [u32; N]) -> [[u32; N]; 2] {
        let list = self.scratch.wrapping_add(self.from);
        // SAFETY: the caller's contract, and the list holds only numbers of rows.
        unsafe {
            let rows = match self.from {
                UNSORTED => places,
                _ => places.map(|place| simt.load_input(list + u64::from(place) * 4)),
            };
            [rows, self.ids.groups(simt, rows.map(u64::from), self.groups)]
        }
    }

    /// Calls `visit(row, digit, exists)` in every lane, for each 32 rows of this warp's run.
    ///
    /// # Safety
    /// As [`Helper::run`].
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn for_each_row<S: Machine>(&self, simt: &S, visit: impl Fn(u32, u32, bool)) {
        let mut first = thread_in_grid(simt) / u64::from(WARP) * self.share;
        let end = (first + self.share).min(self.rows.into());
        while first < end {
            let place = |turn: usize| first + u64::from(turn as u32 * WARP + simt.lane_id());
            // SAFETY: past the end it reads the last again.
            let [rows, groups] = unsafe {
                self.read::<S, LOADS>(simt, from_fn(|turn| place(turn).min(end - 1) as u32))
            };
            for turn in 0..LOADS {
                visit(rows[turn], (groups[turn] >> self.shift) % BLOCK, place(turn) < end);
            }
            first += u64::from(TRIP);
        }
    }

    /// The count of this thread's digit in `warp` of `block`; for one past its last warp, in all.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn count_of<S: Machine>(&self, simt: &S, block: u32, warp: u32) -> Address {
        let word = (block * (WARPS + 1) + warp) * BLOCK + simt.thread_idx_x();
        self.scratch + self.counts + u64::from(word) * 4
    }
}

/// Where the counter of `warp` for `digit` is in shared memory.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn counter(warp: u32, digit: u32) -> u32 {
    (warp * BLOCK + digit) * 4
}

/// # Safety
/// As [`Helper::run`].
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn count<S: Machine>(simt: &S, params: &Params) {
    let (thread, block) = (simt.thread_idx_x(), simt.block_idx_x());
    // SAFETY: barriers part the atomics from the plain accesses, of which each thread has its own.
    unsafe {
        (0..WARPS).for_each(|warp| simt.store_shared(counter(warp, thread), 0_u32));
        simt.sync_threads();
        params.for_each_row(simt, |_, digit, exists| {
            simt.add_shared(counter(thread / WARP, digit), exists.into());
        });
        simt.sync_threads();
        let mut total = 0;
        for warp in 0..WARPS {
            let count: u32 = simt.load_shared(counter(warp, thread));
            simt.store_global(params.count_of(simt, block, warp), count);
            total += count;
        }
        simt.store_global(params.count_of(simt, block, WARPS), total);
    }
}

/// The sum of `value` over the threads before this one.
///
/// # Safety
/// Every thread of the block calls this, once.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn sum_before<S: Machine>(simt: &S, value: u32) -> u32 {
    let (lane, warp) = (simt.lane_id(), simt.thread_idx_x() / WARP);
    let (mut before, mut total) = (0, value);
    for bit in 0..WARP.ilog2() {
        let other = simt.shuffle_xor(FULL_MASK, total, 1 << bit);
        (before, total) = (before + other * (lane >> bit & 1), total + other);
    }
    // SAFETY: each warp writes its own total, after the counters, before the barrier.
    unsafe {
        if lane == 0 {
            simt.store_shared(counter(WARPS, warp), total);
        }
        simt.sync_threads();
        (0..warp).fold(before, |sum, other| sum + simt.load_shared::<u32>(counter(WARPS, other)))
    }
}

/// # Safety
/// As [`Helper::run`].
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn place<S: Machine>(simt: &S, params: &Params) {
    let (thread, lane) = (simt.thread_idx_x(), simt.lane_id());
    let (block, blocks) = (simt.block_idx_x(), simt.grid_dim_x());
    // SAFETY: the launch before wrote the counts, which give each row a place of its own. A barrier
    // parts the atomics from the plain accesses.
    unsafe {
        let (mut earlier, mut all, mut first) = (0, 0, 0);
        while first < blocks {
            let counts: [u32; 2 * LOADS] = from_fn(|turn| {
                simt.load_input(params.count_of(simt, (first + turn as u32).min(blocks - 1), WARPS))
            });
            #[allow(clippy::needless_range_loop, reason = "an iterator puts them in local memory")]
            for turn in 0..counts.len() {
                let (count, other) = (counts[turn], first + turn as u32);
                earlier += if other < block { count } else { 0 };
                all += if other < blocks { count } else { 0 };
            }
            first += counts.len() as u32;
        }
        let mut next = sum_before(simt, all) + earlier;
        for warp in 0..WARPS {
            simt.store_shared(counter(warp, thread), next);
            next += simt.load_input::<u32>(params.count_of(simt, block, warp));
        }
        simt.sync_threads();
        params.for_each_row(
            simt,
            #[inline(always)]
            |row, digit, exists| {
                let mut alike = simt.ballot(FULL_MASK, exists);
                for bit in 0..DIGIT_BITS {
                    let is_set = digit >> bit & 1 != 0;
                    let set = simt.ballot(FULL_MASK, is_set);
                    alike &= if is_set { set } else { !set };
                }
                let (rank, mut first) = ((alike & ((1 << lane) - 1)).count_ones(), 0);
                if exists && rank == 0 {
                    first = simt.add_shared(counter(thread / WARP, digit), alike.count_ones());
                }
                let place = of_lane(simt, first, alike.trailing_zeros() % WARP).wrapping_add(rank);
                if exists {
                    simt.store_global(params.scratch + params.to + u64::from(place) * 4, row);
                }
            },
        );
    }
}

/// The kernel.
pub struct Sort;

impl Helper for Sort {
    const KIND: Kind = Kind::Sort;
    type Params = Params;

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn run<S: Machine>(simt: &S, params: &Params) {
        let index = thread_in_grid(simt);
        // SAFETY: the caller's contract, and there is room for the offsets.
        unsafe {
            if params.step == Step::Count {
                count(simt, params);
            } else if params.step == Step::Place {
                place(simt, params);
            } else if index < params.offsets.into() {
                let group = params.first_group + index as u32;
                let is_before = |place: u32| params.read(simt, [place])[1][0] < group;
                let offset = partition_point(params.rows, is_before);
                simt.store_global(params.scratch + params.to + index * 4, offset);
            }
        }
    }
}
