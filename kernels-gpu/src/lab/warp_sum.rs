//! Three ways to add up one value from each lane of a warp. Each halves the work five times.

use super::{Params, THREADS};
use crate::simt::{FULL_MASK, Simt, WARP};

/// How far apart the two lanes of a pair are, in each step.
const DISTANCES: [u32; 5] = [16, 8, 4, 2, 1];

/// A way to sum over a warp.
pub trait WarpSum {
    /// In lane 0, the wrapping sum of the warp's values.
    ///
    /// # Safety
    /// The whole block calls it together, and leaves its shared memory to it.
    unsafe fn sum<S: Simt>(simt: &S, value: u32) -> u32;

    /// Writes the sum of each row of 32 words. The last row may be short.
    ///
    /// A warp has only one small load in flight, so the time shows the latency of
    /// [`sum`](Self::sum) on top of memory's, and stays well short of the card's read rate.
    ///
    /// # Safety
    /// The input is readable, and the output has room for a word for each row.
    #[inline(always)]
    unsafe fn run<S: Simt>(simt: &S, params: &Params) {
        // The loop tests the block's first word, not the thread's own, so that threads past the
        // end still come to every shuffle and barrier.
        let mut first = u64::from(simt.block_idx_x()) * u64::from(THREADS);
        while first < params.words {
            let index = first + u64::from(simt.thread_idx_x());
            let inside = index < params.words;
            // SAFETY: only words and rows inside the buffers are touched, each by one thread.
            unsafe {
                let value = if inside { simt.load_input(params.input + 4 * index) } else { 0 };
                let sum = Self::sum(simt, value);
                if inside && simt.lane_id() == 0 {
                    simt.store_global(params.output + 4 * (index / u64::from(WARP)), sum);
                }
            }
            first += u64::from(simt.grid_dim_x()) * u64::from(THREADS);
        }
    }
}

/// Each lane adds the register of a higher lane. Only lane 0 ends with the sum.
pub struct ShuffleDown;

impl WarpSum for ShuffleDown {
    #[inline(always)]
    unsafe fn sum<S: Simt>(simt: &S, mut value: u32) -> u32 {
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
    unsafe fn sum<S: Simt>(simt: &S, mut value: u32) -> u32 {
        for distance in DISTANCES {
            value = value.wrapping_add(simt.shuffle_xor(FULL_MASK, value, distance));
        }
        value
    }
}

/// The way before shuffles: each step is a store, a barrier and a load.
pub struct SharedTree;

impl WarpSum for SharedTree {
    #[inline(always)]
    unsafe fn sum<S: Simt>(simt: &S, mut value: u32) -> u32 {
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
