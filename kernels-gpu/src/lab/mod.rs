//! Small kernels to learn from and to measure against. The library does not use them.
//!
//! All of them take [`Params`]. Unless one says otherwise, it runs in blocks of [`THREADS`] with
//! [`SHARED_BYTES`] each.

pub mod block_sum;
pub mod example;
pub mod faults;
pub mod finish;
pub mod lessons;
pub mod read;
pub mod warp_sum;

use bytemuck::{Pod, Zeroable};

use crate::simt::{Address, Simt};

/// Threads in a block.
pub const THREADS: u32 = 256;
/// Shared memory for a block: a word for each thread.
pub const SHARED_BYTES: u32 = 4 * THREADS;

/// The parameters of a lab kernel.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Params {
    /// The 32-bit words to work on, aligned to 16 bytes.
    pub input: Address,
    /// How many there are.
    pub words: u64,
    /// Where the results go. Each kernel says how many words it writes.
    pub output: Address,
}

impl Params {
    /// Word `index` of the input.
    ///
    /// # Safety
    /// The input is readable, and has that word.
    #[inline(always)]
    #[cfg_attr(not(target_arch = "nvptx64"), track_caller)]
    pub unsafe fn load(&self, simt: &impl Simt, index: u64) -> u32 {
        // SAFETY: the caller's contract.
        unsafe { simt.load_input(self.input + 4 * index) }
    }

    /// Writes word `index` of the output.
    ///
    /// # Safety
    /// The output has that word, and no other thread touches it.
    #[inline(always)]
    #[cfg_attr(not(target_arch = "nvptx64"), track_caller)]
    pub unsafe fn store(&self, simt: &impl Simt, index: u64, value: u32) {
        // SAFETY: the caller's contract.
        unsafe { simt.store_global(self.output + 4 * index, value) }
    }
}

/// This thread's index in a grid of one-dimensional blocks.
#[inline(always)]
pub fn grid_index(simt: &impl Simt) -> u64 {
    u64::from(simt.block_idx_x()) * u64::from(simt.block_dim_x()) + u64::from(simt.thread_idx_x())
}

/// Threads in a grid of one-dimensional blocks.
#[inline(always)]
pub fn grid_threads(simt: &impl Simt) -> u64 {
    u64::from(simt.grid_dim_x()) * u64::from(simt.block_dim_x())
}

/// Expands to `callback!(name, kernel);` for each lab kernel. Its path starts in this module.
#[macro_export]
macro_rules! for_each_lab_entry {
    ($callback:ident) => {
        $callback!("lab_example", example::count_odd);
        $callback!("lab_read", read::run);

        $callback!("lab_step_shared_tree", warp_sum::repeat::<warp_sum::SharedTree>);
        $callback!("lab_step_shuffle_down", warp_sum::repeat::<warp_sum::ShuffleDown>);
        $callback!("lab_step_butterfly", warp_sum::repeat::<warp_sum::Butterfly>);
        $callback!("lab_step_redux", warp_sum::repeat::<warp_sum::Redux>);

        $callback!("lab_tree_divergent", block_sum::run::<block_sum::Divergent>);
        $callback!("lab_tree_conflicts", block_sum::run::<block_sum::Conflicting>);
        $callback!("lab_tree_sequential", block_sum::run::<block_sum::Sequential>);
        $callback!("lab_shuffle_down", block_sum::run::<warp_sum::ShuffleDown>);
        $callback!("lab_butterfly", block_sum::run::<warp_sum::Butterfly>);
        $callback!("lab_redux", block_sum::run::<warp_sum::Redux>);
        $callback!("lab_atomic_finish", finish::atomic);
        $callback!("lab_partial_sums", finish::partial_sums);

        $callback!("lab_places", lessons::places);
        $callback!("lab_index_sum", lessons::index_sum);
        $callback!("lab_copy_coalesced", lessons::copy::<1, 1>);
        $callback!("lab_copy_strided_reads", lessons::copy::<1024, 1>);
        $callback!("lab_copy_strided", lessons::copy::<1024, 1024>);
        $callback!("lab_loop_uniform", lessons::diverge::<0>);
        $callback!("lab_loop_halves", lessons::diverge::<16>);
        $callback!("lab_loop_parity", lessons::diverge::<1>);
        $callback!("lab_banks_column", lessons::banks::<lessons::Column>);
        $callback!("lab_banks_padded", lessons::banks::<lessons::Padded>);
        $callback!("lab_banks_swizzled", lessons::banks::<lessons::Swizzled>);
        $callback!("lab_banks_stride_2", lessons::banks::<lessons::EveryOtherWord>);
        $callback!("lab_banks_bytes", lessons::banks::<lessons::Bytes>);
        $callback!("lab_banks_permuted_bytes", lessons::banks::<lessons::PermutedBytes>);

        $callback!("lab_no_barrier", faults::no_barrier::<false>);
        $callback!("lab_no_barrier_mended", faults::no_barrier::<true>);
        $callback!("lab_fence_only", faults::fence_only::<false>);
        $callback!("lab_fence_only_mended", faults::fence_only::<true>);
        $callback!("lab_in_place", faults::in_place::<false>);
        $callback!("lab_in_place_mended", faults::in_place::<true>);
        $callback!("lab_early_return", faults::early_return::<false>);
        $callback!("lab_early_return_mended", faults::early_return::<true>);
        $callback!("lab_no_bounds", faults::no_bounds::<false>);
        $callback!("lab_no_bounds_mended", faults::no_bounds::<true>);
        $callback!("lab_absent_lane", faults::absent_lane::<false>);
        $callback!("lab_absent_lane_mended", faults::absent_lane::<true>);
    };
}

#[cfg(all(feature = "entries", target_arch = "nvptx64"))]
mod exports {
    use super::*;

    macro_rules! export {
        ($name:expr, $kernel:path) => {
            const _: () = {
                #[unsafe(export_name = $name)]
                unsafe extern "ptx-kernel" fn entry(params: Params) {
                    // SAFETY: whoever launches the entry keeps the kernel's contract.
                    unsafe { $kernel(&crate::ptx::Gpu, &params) }
                }
            };
        };
    }
    for_each_lab_entry!(export);
}
