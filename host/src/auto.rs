//! The rule by which `Device::auto` chooses for data in host memory.

/// Seconds to create a GPU context and compile one kernel.
const GPU_START: f64 = 0.5;
/// Bytes a second that reach the GPU from ordinary host memory.
const UPLOAD_RATE: f64 = 4e9;
/// Bytes a second that one core reduces.
const CORE_RATE: f64 = 3e9;

/// Whether a GPU should finish sooner than the CPU on an input of `bytes`.
pub(crate) fn prefers_gpu(bytes: u64) -> bool {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    GPU_START + bytes as f64 / UPLOAD_RATE < bytes as f64 / (CORE_RATE * cores as f64)
}
