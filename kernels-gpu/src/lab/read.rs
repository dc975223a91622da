//! A kernel that does next to nothing but load, to measure the card's read rate.

use super::{Params, THREADS};
use crate::simt::{FULL_MASK, Simt, WARP};

/// Loads that a thread starts before it uses the first. One alone cannot hide memory's latency.
const IN_FLIGHT: usize = 4;
/// Words that a block reads in one step.
pub const TILE_WORDS: u64 = 4 * IN_FLIGHT as u64 * THREADS as u64;

/// Reads every whole tile of the input. Each warp of the grid writes the wrapping sum of what it
/// read, which shows that no load was left out.
///
/// # Safety
/// The input is readable, and the output has room for a word for each warp.
#[inline(always)]
pub unsafe fn run<S: Simt>(simt: &S, params: &Params) {
    let (block, thread) = (u64::from(simt.block_idx_x()), u64::from(simt.thread_idx_x()));
    let mut sum = 0u32;
    let mut tile = block;
    while tile < params.words / TILE_WORDS {
        let first = params.input + 4 * TILE_WORDS * tile + 16 * thread;
        let vectors: [_; IN_FLIGHT] = core::array::from_fn(|load| {
            // SAFETY: the tile is inside the input.
            unsafe { simt.stream_input(first + 16 * u64::from(THREADS) * load as u64, true) }
        });
        sum = vectors.as_flattened().iter().fold(sum, |sum, &word| sum.wrapping_add(word));
        tile += u64::from(simt.grid_dim_x());
    }

    let sum = simt.redux_add(FULL_MASK, sum);
    if simt.lane_id() == 0 {
        let warp = (block * u64::from(THREADS) + thread) / u64::from(WARP);
        // SAFETY: this word is the warp's own.
        unsafe { simt.store_global(params.output + 4 * warp, sum) }
    }
}
