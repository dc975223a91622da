//! The folds and GPU kernels behind warpfold.

#![no_std]

pub mod simt;
