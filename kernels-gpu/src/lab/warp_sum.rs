//! Four ways to add up one value from each lane of a warp.

use super::{Params, grid_index};
use crate::math::opaque;
use crate::simt::{FULL_MASK, Simt, WARP};

/// How far apart the two lanes of a pair are, in each step.
const DISTANCES: [u32; 5] = [16, 8, 4, 2, 1];
/// Sums that [`repeat`] takes for each load.
pub const ROUNDS: u32 = 256;

/// A way to sum over a warp.
pub trait WarpSum {
    /// In lane 0, the wrapping sum of the warp's values. The whole warp calls it together.
    ///
    /// # Safety
    /// For [`SharedTree`], the whole block does, and leaves its shared memory to it.
    unsafe fn sum(simt: &impl Simt, value: u32) -> u32;
}

/// The warp step alone: each warp writes the total, over every `round` below [`ROUNDS`], of the sum
/// of its lanes' `word ^ round`. Memory then takes next to none of the time.
///
/// # Safety
/// The input has a word for each thread, and the output one for each warp.
#[inline(always)]
pub unsafe fn repeat<W: WarpSum>(simt: &impl Simt, params: &Params) {
    let index = grid_index(simt);
    // SAFETY: the caller's contract; every thread takes every round.
    unsafe {
        let (word, mut total) = (params.load(simt, index), 0u32);
        // A count that the compiler cannot see keeps the loop rolled, and the PTX short.
        for round in 0..opaque(ROUNDS) {
            total = total.wrapping_add(W::sum(simt, word ^ round));
        }
        if simt.lane_id() == 0 {
            params.store(simt, index / u64::from(WARP), total);
        }
    }
}

/// Each lane adds the register of a higher lane. Only lane 0 ends with the sum.
pub struct ShuffleDown;

impl WarpSum for ShuffleDown {
    #[inline(always)]
    unsafe fn sum(simt: &impl Simt, mut value: u32) -> u32 {
        for distance in DISTANCES {
            value = value.wrapping_add(simt.shuffle_down(FULL_MASK, value, distance));
        }
        value
    }
}

/// Pairs of lanes swap registers. For the same five shuffles, every lane ends with the sum.
pub struct Butterfly;

impl WarpSum for Butterfly {
    #[inline(always)]
    unsafe fn sum(simt: &impl Simt, mut value: u32) -> u32 {
        for distance in DISTANCES {
            value = value.wrapping_add(simt.shuffle_xor(FULL_MASK, value, distance));
        }
        value
    }
}

/// One instruction, `redux.sync`. Every supported card has it, but only for 32-bit integers.
pub struct Redux;

impl WarpSum for Redux {
    #[inline(always)]
    unsafe fn sum(simt: &impl Simt, value: u32) -> u32 {
        simt.redux_add(FULL_MASK, value)
    }
}

/// The way before shuffles: each step is a store, a barrier and a load.
pub struct SharedTree;

impl WarpSum for SharedTree {
    #[inline(always)]
    unsafe fn sum(simt: &impl Simt, mut value: u32) -> u32 {
        let (slot, lane) = (4 * simt.thread_idx_x(), simt.lane_id());
        for distance in DISTANCES {
            // The upper half of the remaining lanes hands its values to the lower half.
            if (distance..2 * distance).contains(&lane) {
                // SAFETY: the slot is this thread's own. It was last read in an earlier call, and
                // another step's barrier has passed since.
                unsafe { simt.store_shared(slot, value) }
            }
            simt.sync_threads();
            if lane < distance {
                // SAFETY: the barrier follows the store.
                value = value.wrapping_add(unsafe { simt.load_shared(slot + 4 * distance) });
            }
        }
        value
    }
}
