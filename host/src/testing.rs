//! Hooks for this project's tests and benchmarks. Not part of the API: they may change at any time.

pub use crate::plan::{Kernel, Strategy, Tuning};
use crate::{Device, Reduction, Result, Tensor, TensorView};

/// What a device did.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// The entries that it launched.
    pub entries: Vec<&'static str>,
    /// How many times it took the exact slow path, each for one or more outputs.
    pub redone: u64,
}

/// As [`Device::reduce`], following `strategy` where it can.
pub fn reduce_traced<'a>(
    device: &Device,
    input: impl Into<TensorView<'a>>,
    reduction: &Reduction,
    strategy: Strategy,
) -> Result<(Tensor, Trace)> {
    device.reduce_with(&input.into(), reduction, &strategy)
}

/// The name of every entry.
pub fn entry_names() -> Vec<&'static str> {
    warpfold_kernels::entry::entries().map(|entry| entry.name).collect()
}
