//! The rule by which `Device::auto` chooses for data in a file or in host memory. docs/files.md
//! has the whole-command times that its figures come from.

use warpfold_cpu::OnCpu;

use crate::Error;

/// Seconds that a GPU adds to a command: the driver, a context, a cached kernel and pinned buffers.
const GPU_START: f64 = 0.3;
/// Bytes a second that one core moves to a GPU.
const CORE_UPLOAD_RATE: f64 = 6.8e9;
/// Bytes a second that any number of cores do.
const LINK_RATE: f64 = 48e9;

/// Whether a GPU should finish sooner than the CPU on `bytes` of input.
pub(crate) fn prefers_gpu(fold: &OnCpu, bytes: u64) -> bool {
    // Counting cores takes longer than reducing a small input, which one core wins anyway.
    is_gpu_sooner(fold, bytes, 1) && {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        is_gpu_sooner(fold, bytes, cores.min(rayon::current_num_threads()))
    }
}

fn is_gpu_sooner(fold: &OnCpu, bytes: u64, threads: usize) -> bool {
    let Some(core_rate) = fold.slow_rate else { return false };
    // Beyond two, threads share cores and memory: sixteen did the work of eight.
    let cores = (threads as f64).min(2.0 * (threads as f64 / 2.0).powf(2.0 / 3.0));
    let upload_rate = (CORE_UPLOAD_RATE * cores).min(LINK_RATE);
    GPU_START + bytes as f64 / upload_rate < bytes as f64 / (core_rate * cores)
}

/// Whether the CPU can do what a GPU refused with `error`.
pub(crate) fn suits_the_cpu(error: &Error) -> bool {
    error.is_device_failure()
        || matches!(error, Error::TooManyAxes { .. } | Error::TooManyBlocks { .. })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::computation::Computation;
    use crate::{DType, Op, Reduction};

    #[test]
    fn the_rule_picks_the_measured_winners() {
        for (op, gigabytes, threads, is_gpu) in [
            (Op::Sum, 8, 2, false),
            (Op::Sum, 8, 16, false),
            (Op::Stats, 8, 2, true),
            (Op::Stats, 8, 16, false),
            (Op::LogSumExp, 8, 2, true),
            (Op::LogSumExp, 8, 16, false),
        ] {
            let fold = Computation::new(&Reduction::new(op), DType::F32).unwrap().fold;
            let chosen = is_gpu_sooner(fold.on_cpu, gigabytes * 1_000_000_000, threads);
            assert_eq!(chosen, is_gpu, "{op} on {threads} threads");
        }
    }
}
