//! Two ways to merge the sums of blocks. Both load as a fast kernel must: a grid that just fills
//! the chip, with many wide loads for each thread.
//!
//! The production kernels have a third way, [`arrives_last`](crate::collective::arrives_last).

use super::block_sum::BlockSum;
use super::read::{TILE_WORDS, sum_of_tiles};
use super::warp_sum::Redux;
use super::{Params, grid_index, grid_threads};
use crate::simt::Simt;

/// In thread 0, the sum of this block's share of the input.
///
/// # Safety
/// The input is readable, and the whole block calls it together.
#[inline(always)]
unsafe fn sum_of_share(simt: &impl Simt, params: &Params) -> u32 {
    let mut index = params.words / TILE_WORDS * TILE_WORDS + grid_index(simt);
    // SAFETY: the caller's contract.
    unsafe {
        let mut sum = sum_of_tiles(simt, params);
        while index < params.words {
            sum = sum.wrapping_add(params.load(simt, index));
            index += grid_threads(simt);
        }
        Redux::sum(simt, sum)
    }
}

/// Adds each block's sum to the output, which must be zeroed first. With floats the order of the
/// additions, and so the result, would change from run to run.
///
/// # Safety
/// The input is readable, and the output holds a word.
#[inline(always)]
pub unsafe fn atomic(simt: &impl Simt, params: &Params) {
    // SAFETY: the caller's contract; only atomics touch the output.
    unsafe {
        let sum = sum_of_share(simt, params);
        if simt.thread_idx_x() == 0 {
            simt.atomic_add(params.output, sum);
        }
    }
}

/// Writes each block's sum. A second launch, of one block, adds those up.
///
/// # Safety
/// The input is readable, and the output has a word for each block.
#[inline(always)]
pub unsafe fn partial_sums(simt: &impl Simt, params: &Params) {
    // SAFETY: the caller's contract.
    unsafe {
        let sum = sum_of_share(simt, params);
        if simt.thread_idx_x() == 0 {
            params.store(simt, simt.block_idx_x().into(), sum);
        }
    }
}
