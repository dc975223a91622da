//! A kernel that does next to nothing but load, to measure the card's read rate.

use super::{Params, THREADS, grid_index};
use crate::simt::{FULL_MASK, Simt, WARP};

/// Loads that a thread starts before it uses the first. One alone cannot hide memory's latency.
const IN_FLIGHT: usize = 4;
/// Words that a block reads in one step.
pub const TILE_WORDS: u64 = 4 * IN_FLIGHT as u64 * THREADS as u64;

/// The wrapping sum of this thread's share of the input's whole tiles.
///
/// # Safety
/// The input is readable.
#[inline(always)]
pub(super) unsafe fn sum_of_tiles(simt: &impl Simt, params: &Params) -> u32 {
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
    sum
}

/// Reads every whole tile of the input. Each warp of the grid writes the wrapping sum of what it
/// read, which shows that no load was left out.
///
/// # Safety
/// The input is readable, and the output has room for a word for each warp.
#[inline(always)]
pub unsafe fn run(simt: &impl Simt, params: &Params) {
    // SAFETY: the caller's contract.
    let sum = simt.redux_add(FULL_MASK, unsafe { sum_of_tiles(simt, params) });
    if simt.lane_id() == 0 {
        // SAFETY: this word is the warp's own.
        unsafe { params.store(simt, grid_index(simt) / u64::from(WARP), sum) }
    }
}
