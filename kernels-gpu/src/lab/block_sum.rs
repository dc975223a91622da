//! Six ways to add up one word from each thread of a block: three trees in shared memory, and three
//! that sum each warp in registers first.

use super::warp_sum::{Butterfly, Redux, ShuffleDown, WarpSum};
use super::{Params, THREADS, grid_index};
use crate::simt::{Simt, WARP};

/// A way to sum over a block.
pub trait BlockSum {
    /// In thread 0, the wrapping sum of the block's values.
    ///
    /// # Safety
    /// The whole block calls it together, and leaves its shared memory to it.
    unsafe fn sum(simt: &impl Simt, value: u32) -> u32;
}

/// Writes the sum of each block's words. Launching it again on those sums ends with one.
///
/// # Safety
/// The input is readable, and the output has a word for each block.
#[inline(always)]
pub unsafe fn run<B: BlockSum>(simt: &impl Simt, params: &Params) {
    let index = grid_index(simt);
    // SAFETY: the caller's contract. Threads past the end bring a zero, and so reach every barrier.
    unsafe {
        let value = if index < params.words { params.load(simt, index) } else { 0 };
        let sum = B::sum(simt, value);
        if simt.thread_idx_x() == 0 {
            params.store(simt, simt.block_idx_x().into(), sum);
        }
    }
}

/// A tree in shared memory, in which each level halves the values that are left.
pub trait Tree {
    /// The two words that `thread` adds up into the first of them at `level`, if it has work there.
    fn pair(thread: u32, level: u32) -> Option<(u32, u32)>;
}

/// Every second thread works, then every fourth. All warps stay busy, with ever fewer lanes.
pub struct Divergent;

impl Tree for Divergent {
    #[inline(always)]
    fn pair(thread: u32, level: u32) -> Option<(u32, u32)> {
        let distance = 1 << level;
        (thread & (2 * distance - 1) == 0).then_some((thread, thread + distance))
    }
}

/// The same pairs, given to the first threads. Warps are full, but their words share banks.
pub struct Conflicting;

impl Tree for Conflicting {
    #[inline(always)]
    fn pair(thread: u32, level: u32) -> Option<(u32, u32)> {
        let distance = 1 << level;
        let word = 2 * distance * thread;
        (word < THREADS).then_some((word, word + distance))
    }
}

/// The upper half is added to the lower half: full warps, on neighbouring words.
pub struct Sequential;

impl Tree for Sequential {
    #[inline(always)]
    fn pair(thread: u32, level: u32) -> Option<(u32, u32)> {
        let half = THREADS >> (level + 1);
        (thread < half).then_some((thread, thread + half))
    }
}

impl<T: Tree> BlockSum for T {
    #[inline(always)]
    unsafe fn sum(simt: &impl Simt, mut value: u32) -> u32 {
        let thread = simt.thread_idx_x();
        // SAFETY: no word is in two pairs of one level, and a barrier parts the levels.
        unsafe {
            simt.store_shared(4 * thread, value);
            for level in 0..THREADS.ilog2() {
                simt.sync_threads();
                if let Some((low, high)) = T::pair(thread, level) {
                    value = simt.load_shared(4 * low);
                    value = value.wrapping_add(simt.load_shared(4 * high));
                    simt.store_shared(4 * low, value);
                }
            }
        }
        value
    }
}

/// Each warp sums its own values, and the first then sums the warps': one barrier in place of eight.
///
/// # Safety
/// As [`BlockSum::sum`], and `W` works in registers.
#[inline(always)]
unsafe fn by_warps<W: WarpSum>(simt: &impl Simt, value: u32) -> u32 {
    let (warp, lane) = (simt.thread_idx_x() / WARP, simt.lane_id());
    // SAFETY: each warp writes its own word before the barrier, and only whole warps call `W`.
    unsafe {
        let sum = W::sum(simt, value);
        if lane == 0 {
            simt.store_shared(4 * warp, sum);
        }
        simt.sync_threads();
        if warp > 0 {
            return sum;
        }
        W::sum(simt, if lane < THREADS / WARP { simt.load_shared(4 * lane) } else { 0 })
    }
}

macro_rules! sum_by_warps {
    ($($step:ty),*) => {$(
        impl BlockSum for $step {
            #[inline(always)]
            unsafe fn sum(simt: &impl Simt, value: u32) -> u32 {
                // SAFETY: the caller's contract.
                unsafe { by_warps::<Self>(simt, value) }
            }
        }
    )*};
}
sum_by_warps!(ShuffleDown, Butterfly, Redux);
