//! Kernels with a planted fault, for the checker to catch. With `MENDED`, each is its correct twin.
//!
//! Without it they break the contracts of [`Simt`] on purpose: on a GPU they may give a wrong
//! answer, damage memory, or seem to work.

use super::warp_sum::{Redux, WarpSum};
use super::{Params, grid_index};
use crate::math::sqrt;
use crate::simt::{Simt, WARP};

/// A tree sum of four words, with no barrier between its levels.
///
/// # Safety
/// One block of four threads, four words of input and one of output.
#[inline(always)]
pub unsafe fn no_barrier<const MENDED: bool>(simt: &impl Simt, params: &Params) {
    let thread = simt.thread_idx_x();
    // SAFETY: when mended, a barrier parts each write from other threads' reads.
    unsafe {
        let mut sum = params.load(simt, thread.into());
        simt.store_shared(4 * thread, sum);
        for half in [2, 1] {
            if MENDED {
                simt.sync_threads();
            }
            if thread < half {
                sum = sum.wrapping_add(simt.load_shared(4 * (thread + half)));
                simt.store_shared(4 * thread, sum);
            }
        }
        if thread == 0 {
            params.store(simt, 0, sum);
        }
    }
}

/// Many blocks add to one output with only a fence between them. A fence orders one thread's own
/// accesses, and makes no other thread wait.
///
/// # Safety
/// Blocks of one warp, a word of input for each thread, and a zeroed word of output.
#[inline(always)]
pub unsafe fn fence_only<const MENDED: bool>(simt: &impl Simt, params: &Params) {
    // SAFETY: when mended, only atomics touch the output.
    unsafe {
        let sum = Redux::sum(simt, params.load(simt, grid_index(simt)));
        if simt.lane_id() > 0 {
            return;
        }
        if MENDED {
            simt.atomic_add(params.output, sum);
        } else {
            let so_far: u32 = simt.load_global(params.output);
            params.store(simt, 0, so_far.wrapping_add(sum));
            simt.device_fence();
        }
    }
}

/// The L2 norm of some `f32`s, which keeps their squares where the input was. The answer is right,
/// and the caller's data is gone.
///
/// # Safety
/// One block with a thread for each word of input, and a word of output.
#[inline(always)]
pub unsafe fn in_place<const MENDED: bool>(simt: &impl Simt, params: &Params) {
    let thread = simt.thread_idx_x();
    let in_input = |index: u32| params.input + 4 * u64::from(index);
    // SAFETY: each thread writes its own square before the barrier; when mended, not to the input.
    unsafe {
        let value: f32 = simt.load_global(in_input(thread));
        if MENDED {
            simt.store_shared(4 * thread, value * value);
        } else {
            simt.store_global(in_input(thread), value * value);
        }
        simt.sync_threads();
        if thread == 0 {
            let mut sum = 0.0_f32;
            for index in 0..simt.block_dim_x() {
                let square: f32 = if MENDED {
                    simt.load_shared(4 * index)
                } else {
                    simt.load_global(in_input(index))
                };
                sum += square;
            }
            simt.store_global(params.output, sqrt(sum.into()) as f32);
        }
    }
}

/// The block of [`early_return`]: a thread for each of 64 columns in each of 16 rows.
pub const TILE: (u32, u32) = (64, 16);

/// Column sums in which threads past the last row return before the barrier. Their rows of shared
/// memory are never written, and are summed all the same.
///
/// # Safety
/// Blocks of [`TILE`] with a shared word for each thread, an input in rows of 64 words, and a
/// zeroed row of output.
#[inline(always)]
pub unsafe fn early_return<const MENDED: bool>(simt: &impl Simt, params: &Params) {
    let ((columns, rows), x, y) = (TILE, simt.thread_idx_x(), simt.thread_idx_y());
    let index = u64::from((simt.block_idx_x() * rows + y) * columns + x);
    if !MENDED && index >= params.words {
        return;
    }
    // SAFETY: when mended, every thread writes its word and comes to the barrier.
    unsafe {
        let value = if index < params.words { params.load(simt, index) } else { 0 };
        simt.store_shared(4 * (y * columns + x), value);
        simt.sync_threads();
        if y == 0 {
            let mut sum = 0u32;
            for row in 0..rows {
                sum = sum.wrapping_add(simt.load_shared(4 * (row * columns + x)));
            }
            simt.atomic_add(params.output + 4 * u64::from(x), sum);
        }
    }
}

/// Adds the two halves of the input as vectors, in a grid that is rounded up, with no bounds check.
///
/// # Safety
/// The output is half as long as the input.
#[inline(always)]
pub unsafe fn no_bounds<const MENDED: bool>(simt: &impl Simt, params: &Params) {
    let (index, len) = (grid_index(simt), params.words / 2);
    if MENDED && index >= len {
        return;
    }
    // SAFETY: when mended, the index is inside all three vectors.
    unsafe {
        let sum = params.load(simt, index).wrapping_add(params.load(simt, len + index));
        params.store(simt, index, sum);
    }
}

/// A shuffle sum in a short warp, which also adds what it gets from lanes that do not exist.
///
/// # Safety
/// One block of under 32 threads, a word of input for each, and one of output.
#[inline(always)]
pub unsafe fn absent_lane<const MENDED: bool>(simt: &impl Simt, params: &Params) {
    let (lane, lanes) = (simt.lane_id(), simt.block_dim_x());
    // SAFETY: the caller's contract.
    let mut sum = unsafe { params.load(simt, lane.into()) };
    for distance in [16, 8, 4, 2, 1] {
        let other = simt.shuffle_down(u32::MAX >> (WARP - lanes), sum, distance);
        if !MENDED || lane + distance < lanes {
            sum = sum.wrapping_add(other);
        }
    }
    if lane == 0 {
        // SAFETY: only this thread writes the output.
        unsafe { params.store(simt, 0, sum) }
    }
}
