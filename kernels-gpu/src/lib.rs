//! The folds and GPU kernels behind warpfold.
//!
//! A [`fold`] is an algebra and knows nothing of warps. A [`kernel`] is a way to walk memory and knows
//! nothing of ops. An op ([`operation`]) picks a fold, and the [`catalog`](mod@catalog) lists the built-in ones.

#![no_std]
#![cfg_attr(
    target_arch = "nvptx64",
    feature(abi_ptx, asm_experimental_arch, link_llvm_intrinsics, stdarch_nvptx),
    allow(internal_features)
)]

#[cfg(not(target_arch = "nvptx64"))]
pub mod algebra;
#[cfg(feature = "archive")]
pub mod archive;
pub mod catalog;
pub mod collective;
pub mod dtype;
pub mod element;
pub mod entry;
#[cfg(target_arch = "nvptx64")]
pub mod export;
pub mod fold;
pub mod index;
pub mod kernel;
pub mod lab;
pub mod math;
pub mod number;
pub mod operation;
pub mod ops;
pub mod options;
#[cfg(target_arch = "nvptx64")]
pub mod ptx;
pub mod select;
pub mod simt;
pub mod state;

/// What an op's file imports. `warpfold::custom` is the same on the host.
pub mod custom {
    pub use crate::dtype::DType;
    pub use crate::element::{self, Element};
    pub use crate::fold::{Count, Fold, Kernels, Positions, Value, Work, fill_nans};
    pub use crate::math::{fma, ln, sqrt};
    pub use crate::number::Number;
    pub use crate::operation::{
        Choice, Operation, Precision, Request, float_type, same_type, total_type,
    };
    pub use crate::options::{Flag, Options};
}

/// Where this crate's source is, for the builder to compile it for the GPU.
#[cfg(feature = "archive")]
pub const FOLDER: &str = env!("CARGO_MANIFEST_DIR");

/// Threads in a block of every production kernel.
pub const BLOCK: u32 = 256;
