//! Everything that can go wrong.

use crate::{DType, Op};

/// A result whose error is warpfold's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a reduction could not be done.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Error {
    #[error("axis {axis} is out of range for a tensor of rank {rank}")]
    AxisOutOfRange { axis: isize, rank: usize },
    #[error("axis {axis} is given twice")]
    RepeatedAxis { axis: usize },
    #[error("{op} of no elements is undefined: axis {axis} has length 0")]
    EmptyReduction { op: Op, axis: usize },
    #[error(
        "{op} is undefined for output {output}: all of its elements are NaN, and NaNs are skipped"
    )]
    AllNan { op: Op, output: usize },
    #[error("{op} of {input} cannot give {requested}; it gives {allowed}")]
    BadOutDtype { op: Op, input: DType, requested: DType, allowed: &'static str },
    #[error("{name} {problem}")]
    BadCustomOp { name: &'static str, problem: String },
    #[doc(hidden)]
    #[error("the forced strategy cannot apply: {problem}")]
    BadStrategy { problem: String },
    #[error("ddof must be a finite number, not {ddof}")]
    BadDdof { ddof: f64 },
    #[error("a shape of rank {rank} needs {rank} strides, not {strides}")]
    StrideCount { rank: usize, strides: usize },
    #[error("shape {shape:?} is too large to address")]
    TooLarge { shape: Vec<usize> },
    #[error(
        "the view starts {elements} elements before its buffer; negative strides need an offset"
    )]
    BeforeBuffer { elements: usize },
    #[error("the {buffer} needs {needed} bytes, but has {actual}")]
    BufferSize { buffer: &'static str, needed: usize, actual: usize },
    #[error("the {buffer} is at address {address:#x}, which is not aligned for {dtype}")]
    Misaligned { buffer: &'static str, address: u64, dtype: DType },
    #[error(
        "the {result} result of this {op} may not be a valid {output}; give an output of plain numbers"
    )]
    BadOutputType { op: Op, result: DType, output: &'static str },
    #[error("the output overlaps the input")]
    Overlap,
    #[error("the output has shape {actual:?}, but the result has shape {needed:?}")]
    WrongOutputShape { needed: Vec<usize>, actual: Vec<usize> },
    #[error("the output holds {actual}, but the result is {needed}")]
    WrongOutputDtype { needed: DType, actual: DType },
    #[error("the tensor holds {actual}, not {requested}")]
    WrongDtype { actual: DType, requested: DType },
    #[error(
        "a GPU takes {limit} kept and {limit} reduced axes that cannot be merged, not {axes}; use the CPU"
    )]
    TooManyAxes { axes: usize, limit: usize },
    #[error("this reduction needs {blocks} blocks, more than one GPU launch takes; do it in parts")]
    TooManyBlocks { blocks: u64 },
    #[error(
        "a part of shape {shape:?} at {origin:?} is not inside a tensor of shape {whole_shape:?}"
    )]
    OutsideWhole { shape: Vec<usize>, origin: Vec<usize>, whole_shape: Vec<usize> },
    #[error("these partial results cannot be merged: {problem}")]
    PartialMismatch { problem: String },
    #[error("this is not a partial result that can be read: {problem}")]
    BadPartial { problem: String },
    #[error("{problem}")]
    BadGroups { problem: String },
    #[error("{problem}")]
    BadSecond { problem: String },
    #[error("{problem}")]
    BadQuantile { problem: String },
    #[error("a result of {result} cannot hold the fill {fill}")]
    BadFill { fill: String, result: DType },
    #[error("this list cannot be reduced: {problem}")]
    BadList { problem: String },
    #[error("the reduction was interrupted")]
    Interrupted,
    #[error("cannot allocate {bytes} bytes of memory")]
    OutOfMemory { bytes: usize },
    #[error("the unfinished outputs need {needed} bytes of memory, and the limit is {limit}")]
    TooLittleMemory { needed: usize, limit: usize },
    #[error("the workspace is on GPU {workspace}, but the plan is for GPU {plan}")]
    WrongGpu { workspace: u32, plan: u32 },

    #[error("no GPU: {reason}")]
    NoGpu { reason: String },
    #[error("{name} has compute capability {}.{}, and warpfold needs 8.0 or later", capability.0, capability.1)]
    OldGpu { name: String, capability: (u32, u32) },
    #[error("the driver is too old: it supports CUDA {}.{}, and warpfold needs 11.5 (driver 495)", cuda.0, cuda.1)]
    OldDriver { cuda: (u32, u32) },
    #[error("the GPU is out of memory: {bytes} bytes are needed, and {free} are free")]
    OutOfGpuMemory { bytes: usize, free: usize },
    #[error("the driver cannot compile kernel {kernel}: {cause}")]
    Compile { kernel: &'static str, cause: String },
    #[error(
        "kernel {kernel} failed: {cause} (GPU faults are asynchronous: this one may come from earlier work)"
    )]
    Launch { kernel: &'static str, cause: String },
    #[error("the GPU driver could not {action}: {cause}")]
    Driver { action: &'static str, cause: String },
    #[error("the emulator stopped kernel {kernel}: {cause}")]
    Emulator { kernel: &'static str, cause: String },
}

impl Error {
    /// Whether the device is at fault, and not the request: another device may succeed.
    pub fn is_device_failure(&self) -> bool {
        matches!(
            self,
            Self::NoGpu { .. }
                | Self::OldGpu { .. }
                | Self::OldDriver { .. }
                | Self::OutOfGpuMemory { .. }
                | Self::Compile { .. }
                | Self::Launch { .. }
                | Self::Driver { .. }
                | Self::Emulator { .. }
        )
    }
}
