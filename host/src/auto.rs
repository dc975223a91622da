//! The rule by which `Device::auto` chooses for data in a file or in host memory. docs/files.md
//! has the whole-command times that its figures come from.

use crate::{DType, Error, Op};

/// Seconds that a GPU adds to a command: starting the driver, a context and a kernel, and ending.
const GPU_START: f64 = 0.5;
/// Bytes a second that one thread moves to a GPU, and that any number do.
const UPLOAD_RATE: (f64, f64) = (4e9, 20e9);

/// Whether a GPU should finish sooner than the CPU on `bytes` of input.
pub(crate) fn prefers_gpu(op: Op, dtype: DType, bytes: u64) -> bool {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = rayon::current_num_threads().min(cores) as f64;
    let upload_rate = (UPLOAD_RATE.0 * threads).min(UPLOAD_RATE.1);
    GPU_START + bytes as f64 / upload_rate < bytes as f64 / (core_rate(op, dtype) * threads)
}

fn core_rate(_op: Op, _dtype: DType) -> f64 {
    3e9
}

/// Whether the CPU can do what a GPU refused with `error`.
pub(crate) fn suits_the_cpu(error: &Error) -> bool {
    matches!(error, Error::OutOfGpuMemory { .. } | Error::TooManyAxes { .. })
}
