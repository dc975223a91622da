//! Where a reduction of host memory runs.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crate::backend::{Backend, Cpu, Trace};
use crate::computation::Computation;
use crate::plan::Strategy;
use crate::problem::Problem;
use crate::span::Span;
use crate::stream::{self, DEFAULT_MEMORY};
use crate::tensor::allocate;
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
pub struct Device(Kind);

#[derive(Clone, Debug)]
enum Kind {
    Auto,
    Cpu(Cpu),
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
        Self(Kind::Cpu(Cpu::default()))
    }

    /// The CPU, whose calls fail with [`Error::Interrupted`] soon after `stop` is set.
    #[doc(hidden)]
    pub fn cpu_until(stop: Arc<AtomicBool>) -> Self {
        Self(Kind::Cpu(Cpu { stop: Some(stop) }))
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
        self.chosen_for(&Reduction::new(op), dtype, bytes)
    }

    fn chosen_for(&self, reduction: &Reduction, dtype: DType, bytes: u64) -> Self {
        let prefers_gpu =
            |computation: Computation| auto::prefers_gpu(computation.fold.on_cpu, bytes);
        match self.0 {
            Kind::Auto if Computation::new(reduction, dtype).is_ok_and(prefers_gpu) => {
                Self::gpu(0).unwrap_or(Self::cpu())
            }
            Kind::Auto => Self::cpu(),
            _ => self.clone(),
        }
    }

    /// `None` if it is `auto`.
    fn backend(&self) -> Option<&dyn Backend> {
        match &self.0 {
            Kind::Auto => None,
            Kind::Cpu(cpu) => Some(cpu),
            #[cfg(feature = "gpu")]
            Kind::Gpu(gpu) => Some(gpu),
            #[cfg(feature = "emulator")]
            Kind::Emulator => Some(&crate::backend::Emulator),
        }
    }

    /// Does `work` on this device. `auto` does it on the one that suits `reduction` of `bytes` of
    /// `dtype`, and again on the CPU if the `cause` of a failure is one that the CPU would not have.
    pub(crate) fn run<T, E>(
        &self,
        (reduction, dtype, bytes): (&Reduction, DType, u64),
        cause: fn(&E) -> Option<&Error>,
        mut work: impl FnMut(&dyn Backend) -> Result<T, E>,
    ) -> Result<T, E> {
        if let Some(backend) = self.backend() {
            return work(backend);
        }
        let chosen = self.chosen_for(reduction, dtype, bytes);
        match work(chosen.backend().expect("it is chosen")) {
            Err(error)
                if !matches!(chosen.0, Kind::Cpu(_))
                    && cause(&error).is_some_and(auto::suits_the_cpu) =>
            {
                work(&Cpu::default())
            }
            outcome => outcome,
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
        let bytes = layout.span(dtype.size()).len() as u64;
        if let cpu @ Self(Kind::Cpu(_)) = self.chosen_for(reduction, dtype, bytes) {
            return cpu.reduce(input, reduction);
        }
        self.run((reduction, dtype, bytes), itself, |backend| {
            stream::reduce(backend, &Span::of(&input), (dtype, layout), reduction, memory)
        })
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
        match self.solve(&input, reduction, &problem, &Strategy::default(), result) {
            Err(Error::OutOfGpuMemory { .. }) => {
                result
                    .copy_from_slice(self.reduce_within(input, reduction, DEFAULT_MEMORY)?.bytes());
                Ok(())
            }
            outcome => outcome.and_then(|_| problem.computation.check_results(result)),
        }
    }

    pub(crate) fn reduce_with(
        &self,
        input: &TensorView,
        reduction: &Reduction,
        strategy: &Strategy,
    ) -> Result<(Tensor, Trace)> {
        let problem = Problem::new(input.dtype(), input.layout(), reduction)?;
        let mut result = allocate(problem.result_bytes())?;
        let trace = self.solve(input, reduction, &problem, strategy, &mut result)?;
        Ok((problem.tensor(result)?, trace))
    }

    /// [`Backend::solve`], for a `problem` that was made from `input` and `reduction`.
    pub(crate) fn solve(
        &self,
        input: &TensorView,
        reduction: &Reduction,
        problem: &Problem,
        strategy: &Strategy,
        outputs: &mut [u8],
    ) -> Result<Trace> {
        self.run_problem(reduction, problem, |backend| {
            backend.solve(input, problem, strategy, outputs)
        })
    }

    /// [`run`](Self::run), for a `problem` that was made from `reduction`.
    pub(crate) fn run_problem<T>(
        &self,
        reduction: &Reduction,
        problem: &Problem,
        work: impl FnMut(&dyn Backend) -> Result<T>,
    ) -> Result<T> {
        let bytes = problem.input_bytes().min(problem.span.len() as u64);
        let Computation { options, second, .. } = problem.computation;
        let paired = second.map(|second| reduction.beside(second));
        self.run((paired.as_ref().unwrap_or(reduction), options.input, bytes), itself, work)
    }
}

fn itself(error: &Error) -> Option<&Error> {
    Some(error)
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.backend() {
            Some(backend) => backend.fmt(formatter),
            None => formatter.write_str("auto"),
        }
    }
}
