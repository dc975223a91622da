//! Where a reduction of host memory runs.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use warpfold_kernels::options::Options;

use crate::plan::Strategy;
use crate::problem::{Problem, is_arg};
use crate::span::Span;
use crate::stream::{self, DEFAULT_MEMORY};
use crate::tensor::allocate;
use crate::testing::Trace;
use crate::{DType, Error, Op, Reduction, Result, Tensor, TensorView, auto};

/// The CPU, a GPU, the emulator, or a choice between the first two. It is cheap to clone, and any
/// number of threads may use one at once.
///
/// ```
/// use warpfold::ndarray::array;
/// use warpfold::{Device, Op, Reduction};
///
/// let device = Device::gpu(0).unwrap_or(Device::cpu());
/// let mean = device.reduce(&array![1_u8, 2], &Reduction::new(Op::Mean))?;
/// assert_eq!(mean.to_array::<f64>()?.sum(), 1.5);
/// # Ok::<(), warpfold::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Device(pub(crate) Kind);

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Auto,
    /// With a flag that ends its work early.
    Cpu(Option<Arc<AtomicBool>>),
    #[cfg(feature = "gpu")]
    Gpu(crate::gpu::Gpu),
    #[cfg(feature = "emulator")]
    Emulator,
}

impl Device {
    /// Whichever of the CPU and GPU 0 should finish sooner. It never fails for want of a GPU.
    pub fn auto() -> Self {
        Self(Kind::Auto)
    }

    /// The CPU, on the threads of the current rayon pool.
    pub fn cpu() -> Self {
        Self(Kind::Cpu(None))
    }

    /// The CPU, whose calls fail with [`Error::Interrupted`] soon after `stop` is set.
    #[doc(hidden)]
    pub fn cpu_until(stop: Arc<AtomicBool>) -> Self {
        Self(Kind::Cpu(Some(stop)))
    }

    /// GPU number `ordinal`. It never falls back to the CPU.
    pub fn gpu(ordinal: u32) -> Result<Self> {
        #[cfg(feature = "gpu")]
        return Ok(Self(Kind::Gpu(crate::gpu::Gpu::new(ordinal)?)));
        #[cfg(not(feature = "gpu"))]
        Err(Error::NoGpu { reason: format!("GPU {ordinal} needs a build with the `gpu` feature") })
    }

    /// The GPU's kernels, run on the CPU thread by thread and checked. It is slow.
    #[cfg(feature = "emulator")]
    pub fn emulator() -> Self {
        Self(Kind::Emulator)
    }

    /// The device that this one uses for `op` on `bytes` of `dtype`: itself, unless it is `auto`.
    pub fn choose(&self, op: Op, dtype: DType, bytes: u64) -> Self {
        match self.0 {
            Kind::Auto if auto::prefers_gpu(op, dtype, bytes) => {
                Self::gpu(0).unwrap_or(Self::cpu())
            }
            Kind::Auto => Self::cpu(),
            _ => self.clone(),
        }
    }

    /// Reduces `input`, and waits for the result. See [`reduce`](crate::reduce).
    pub fn reduce<'a>(
        &self,
        input: impl Into<TensorView<'a>>,
        reduction: &Reduction,
    ) -> Result<Tensor> {
        let input = input.into();
        match self.reduce_with(&input, reduction, &Strategy::default()) {
            Err(Error::OutOfGpuMemory { .. }) => {
                self.reduce_within(input, reduction, DEFAULT_MEMORY)
            }
            outcome => Ok(outcome?.0),
        }
    }

    /// As [`reduce`](Self::reduce), with at most about `memory` bytes on a GPU at a time. `reduce`
    /// itself does this for an input that does not fit. The CPU reads the input where it is.
    pub fn reduce_within<'a>(
        &self,
        input: impl Into<TensorView<'a>>,
        reduction: &Reduction,
        memory: usize,
    ) -> Result<Tensor> {
        let input = input.into();
        let (dtype, layout) = (input.dtype(), input.layout());
        let device = self.choose(reduction.op, dtype, layout.span(dtype.size()).len() as u64);
        if matches!(device.0, Kind::Cpu(_)) {
            return device.reduce(input, reduction);
        }
        match stream::reduce(&device, &Span::of(&input), (dtype, layout), reduction, memory) {
            Err(error) if matches!(self.0, Kind::Auto) && auto::suits_the_cpu(&error) => {
                Self::cpu().reduce(input, reduction)
            }
            outcome => outcome,
        }
    }

    /// As [`reduce`](Self::reduce), into `result`, which has exactly the size of the result in C
    /// order. After an error it holds no meaning.
    #[doc(hidden)]
    pub fn reduce_into_bytes<'a>(
        &self,
        input: impl Into<TensorView<'a>>,
        reduction: &Reduction,
        result: &mut [u8],
    ) -> Result<()> {
        let input = input.into();
        let problem = Problem::new(input.dtype(), input.layout(), reduction)?;
        let (needed, actual) = (problem.result_bytes(), result.len());
        if needed != actual {
            return Err(Error::BufferSize { buffer: "output", needed, actual });
        }
        match self.solve_into(&input, &problem, &Strategy::default(), result) {
            Err(Error::OutOfGpuMemory { .. }) => {
                result
                    .copy_from_slice(self.reduce_within(input, reduction, DEFAULT_MEMORY)?.bytes());
                Ok(())
            }
            outcome => outcome.and_then(|_| check_indices(result, &problem.options)),
        }
    }

    pub(crate) fn reduce_with(
        &self,
        input: &TensorView,
        reduction: &Reduction,
        strategy: &Strategy,
    ) -> Result<(Tensor, Trace)> {
        let problem = Problem::new(input.dtype(), input.layout(), reduction)?;
        let (result, trace) = self.solve(input, &problem, strategy)?;
        Ok((into_tensor(result, &problem.options, problem.result_shape)?, trace))
    }

    /// The bytes of each output of `problem`, which describes `input`.
    pub(crate) fn solve(
        &self,
        input: &TensorView,
        problem: &Problem,
        strategy: &Strategy,
    ) -> Result<(Vec<u8>, Trace)> {
        let mut result = allocate(problem.result_bytes())?;
        let trace = self.solve_into(input, problem, strategy, &mut result)?;
        Ok((result, trace))
    }

    fn solve_into(
        &self,
        input: &TensorView,
        problem: &Problem,
        strategy: &Strategy,
        result: &mut [u8],
    ) -> Result<Trace> {
        match &self.0 {
            Kind::Auto => {
                let bytes = problem.input_bytes().min(problem.span.len() as u64);
                let device = self.choose(problem.options.op, input.dtype(), bytes);
                match device.solve_into(input, problem, strategy, result) {
                    Err(error) if auto::suits_the_cpu(&error) => {
                        on_cpu(input, problem, strategy, None, result)
                    }
                    outcome => outcome,
                }
            }
            Kind::Cpu(stop) => on_cpu(input, problem, strategy, stop.as_deref(), result),
            #[cfg(feature = "gpu")]
            Kind::Gpu(gpu) => gpu.solve(input, problem, strategy, result),
            #[cfg(feature = "emulator")]
            Kind::Emulator => crate::emulator::solve(input, problem, strategy, result),
        }
    }
}

fn on_cpu(
    input: &TensorView,
    problem: &Problem,
    strategy: &Strategy,
    stop: Option<&AtomicBool>,
    result: &mut [u8],
) -> Result<Trace> {
    let Problem { fold, options, .. } = problem;
    if problem.input_bytes() == 0 {
        let mut nothing = vec![0; fold.state_size];
        (fold.identity)(&mut nothing);
        for output in result.chunks_exact_mut(problem.output_size()) {
            if options.keeps_state != 0 {
                output.copy_from_slice(&nothing)
            } else {
                (fold.finish)(&nothing, options, output)
            }
        }
        return Ok(Trace::default());
    }
    let task = warpfold_cpu::Task {
        input: input.span().cast(),
        kept: &problem.kept,
        reduced: &problem.reduced,
        first_output: problem.first_output,
        first_rank: problem.first_rank,
        options: *options,
        ways: strategy.ways,
        stop,
    };
    // SAFETY: the problem's axes name the view's elements and the outputs in `result`.
    let redone = unsafe { warpfold_cpu::reduce(fold.name, &task, result) };
    Ok(Trace { redone: redone.or(Err(Error::Interrupted))?, ..Trace::default() })
}

/// Wraps a finished result.
pub(crate) fn into_tensor(result: Vec<u8>, options: &Options, shape: Vec<usize>) -> Result<Tensor> {
    check_indices(&result, options)?;
    Tensor::new(result, options.result, shape)
}

/// Turns the index -1 of an arg op into its error.
fn check_indices(result: &[u8], options: &Options) -> Result<()> {
    if is_arg(options.op)
        && options.skip_nan != 0
        && let Some(output) = result.chunks_exact(8).position(|index| index == [0xff; 8])
    {
        return Err(Error::AllNan { op: options.op, output });
    }
    Ok(())
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.0 {
            Kind::Auto => formatter.write_str("auto"),
            Kind::Cpu(_) => formatter.write_str("cpu"),
            #[cfg(feature = "gpu")]
            Kind::Gpu(gpu) => write!(formatter, "gpu:{} ({})", gpu.ordinal(), gpu.name()),
            #[cfg(feature = "emulator")]
            Kind::Emulator => formatter.write_str("emulator"),
        }
    }
}
