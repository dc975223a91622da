//! The folds and GPU kernels behind warpfold.
//!
//! A [`fold`] is an op's algebra and knows nothing of warps. A [`kernel`] is a way to walk memory
//! and knows nothing of ops. The [`entry`] table lists the pairs that are compiled to PTX.

#![no_std]
#![cfg_attr(
    target_arch = "nvptx64",
    feature(abi_ptx, asm_experimental_arch, link_llvm_intrinsics, stdarch_nvptx),
    allow(internal_features)
)]

#[cfg(not(target_arch = "nvptx64"))]
pub mod algebra;
pub mod collective;
pub mod element;
pub mod entry;
pub mod fold;
pub mod index;
pub mod kernel;
pub mod lab;
pub mod math;
pub mod number;
pub mod options;
#[cfg(target_arch = "nvptx64")]
pub mod ptx;
pub mod simt;

/// Threads in a block of every production kernel.
pub const BLOCK: u32 = 256;
