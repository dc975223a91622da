//! Hooks for this project's tests and benchmarks. Not part of the API: they may change at any time.

pub use crate::plan::{Kernel, Strategy, Tuning};
use crate::problem::{Placement, Problem};
use crate::{Device, Partial, Reduction, Result, Tensor, TensorView};

/// What a device did.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// The entries that it launched.
    pub entries: Vec<&'static str>,
    /// How many times it took the exact slow path, each for one or more outputs.
    pub redone: u64,
    /// What their accesses cost, if the device is the emulator.
    #[cfg(feature = "emulator")]
    pub traffic: warpfold_emulator::Traffic,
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

/// As [`Device::partial_at`], following `strategy` where it can.
pub fn partial_traced(
    device: &Device,
    input: TensorView,
    reduction: &Reduction,
    (origin, whole_shape): (&[usize], &[usize]),
    strategy: Strategy,
) -> Result<(Partial, Trace)> {
    let placement = Placement { origin, whole_shape };
    let problem = Problem::partial(input.dtype(), input.layout(), reduction, placement)?;
    let (states, trace) = device.solve(&input, &problem, &strategy)?;
    Ok((Partial::new(&problem, states), trace))
}

/// The name of every entry.
pub fn entry_names() -> Vec<&'static str> {
    warpfold_kernels::entry::entries().map(|entry| entry.name).collect()
}
