//! Small kernels to learn from and to measure against. The library does not use them.
//!
//! All of them take [`Params`], and run in blocks of [`THREADS`] with [`SHARED_BYTES`] each.

pub mod read;
pub mod warp_sum;

use bytemuck::{Pod, Zeroable};

use crate::simt::Address;

/// Threads in a block.
pub const THREADS: u32 = 256;
/// Shared memory for a block: a word for each thread.
pub const SHARED_BYTES: u32 = 4 * THREADS;

/// The parameters of a lab kernel.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Params {
    /// The `u32`s to add up, aligned to 16 bytes.
    pub input: Address,
    /// How many there are.
    pub words: u64,
    /// Where the `u32` sums go. Each kernel says how many it writes.
    pub output: Address,
}

/// Expands to `callback!(name, kernel);` for each lab kernel.
#[macro_export]
macro_rules! for_each_lab_entry {
    ($callback:ident) => {
        $callback!("lab_read", $crate::lab::read::run);
        $callback!("lab_shuffle_down", $crate::lab::warp_sum::ShuffleDown::run);
        $callback!("lab_butterfly", $crate::lab::warp_sum::Butterfly::run);
        $callback!("lab_shared_tree", $crate::lab::warp_sum::SharedTree::run);
    };
}

#[cfg(all(feature = "entries", target_arch = "nvptx64"))]
mod exports {
    use super::{Params, warp_sum::WarpSum};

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
