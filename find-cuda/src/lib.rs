//! Patched over `find_cuda_helper`, which makes `cust` need a CUDA toolkit to build and a driver to
//! start. warpfold's `driver-loader` feature finds the driver at run time instead.

/// Links nothing.
pub fn include_cuda() {}
