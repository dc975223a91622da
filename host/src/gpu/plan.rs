//! A reduction prepared for one GPU, and its launch.

use std::{fmt, ptr};

use cust::memory::{DeviceCopy, DeviceSlice};
use cust::stream::Stream;
use cust::sys::CUstream;
use warpfold_kernels::BLOCK;

use super::modules::Function;
use super::queue::Queue;
use super::status::Failure;
use super::{Gpu, Workspace, buffers, driver, handles};
use crate::plan::{self, Buffers, Strategy};
use crate::problem::Problem;
use crate::{DType, Error, Layout, Reduction, Result};

/// A reduction of one type and layout, planned and compiled. It never changes, so any number of
/// threads and streams may launch it at once.
#[derive(Clone)]
pub struct Plan {
    gpu: Gpu,
    problem: Problem,
    plan: plan::Plan,
    functions: Vec<Function>,
}

impl Gpu {
    /// Prepares `reduction` for inputs of type `dtype` laid out as `layout`. The first use of a
    /// kernel compiles it, which takes a few tenths of a second unless the driver has it cached.
    pub fn plan(&self, dtype: DType, layout: &Layout, reduction: &Reduction) -> Result<Plan> {
        self.plan_with(dtype, layout, reduction, &Strategy::default())
    }

    /// As [`plan`](Self::plan), for this project's tests and benchmarks.
    #[doc(hidden)]
    pub fn plan_with(
        &self,
        dtype: DType,
        layout: &Layout,
        reduction: &Reduction,
        strategy: &Strategy,
    ) -> Result<Plan> {
        self.prepare(Problem::new(dtype, layout, reduction)?, strategy)
    }

    pub(crate) fn prepare(&self, problem: Problem, strategy: &Strategy) -> Result<Plan> {
        let _entered = self.enter()?;
        self.load(problem, strategy)
    }

    /// As [`prepare`](Self::prepare), if this GPU is current.
    pub(super) fn load(&self, problem: Problem, strategy: &Strategy) -> Result<Plan> {
        let plan = plan::Plan::new(&problem, self.chip(), strategy)?;
        let functions = (plan.launches.iter())
            .map(|launch| self.modules().function(problem.computation.fold.ptx, launch.entry.name))
            .collect::<Result<_>>()?;
        Ok(Plan { gpu: self.clone(), problem, plan, functions })
    }
}

impl Plan {
    /// The type of the result.
    pub fn result_dtype(&self) -> DType {
        self.problem.computation.options.result
    }

    /// The shape of the result, which is in C order.
    pub fn result_shape(&self) -> &[usize] {
        &self.problem.result_shape
    }

    /// Bytes in the result.
    pub fn result_bytes(&self) -> usize {
        self.problem.result_bytes()
    }

    /// Enqueues the reduction of `input` into the start of `output`, and returns at once.
    ///
    /// The buffers are taken as bytes, so `u16` can stand for `f16`. They must not overlap, and any
    /// bits must be a valid `U`, except that `bool` can hold a result that is sure to be 0 or 1.
    /// An arg op that skips NaNs gives -1 where nothing is left. The result is ready once `stream`
    /// has got this far.
    pub fn launch<T: DeviceCopy, U: DeviceCopy>(
        &self,
        input: &DeviceSlice<T>,
        output: &mut DeviceSlice<U>,
        workspace: &mut Workspace,
        stream: &Stream,
    ) -> Result<()> {
        let (input, output) = buffers::addresses(&self.problem, input, output)?;
        // SAFETY: the buffers suit the plan, and freeing one waits for the work that uses it.
        unsafe { self.launch_raw(input, output, workspace, stream.as_inner()) }
    }

    /// As [`launch`](Self::launch), on addresses and a stream that something else owns.
    ///
    /// # Safety
    /// `input` is the start of a buffer that holds the plan's layout, and `output` has room for
    /// [`result_bytes`](Self::result_bytes). Both are on the plan's GPU and do not overlap. Until the
    /// work is done, nothing frees them, writes the input or touches the output. `stream` is null or
    /// a live stream of that GPU's primary context. A graph that captures this launch is replayed
    /// only while `workspace` lives and has no other work in flight.
    pub unsafe fn launch_raw(
        &self,
        input: u64,
        output: u64,
        workspace: &mut Workspace,
        stream: CUstream,
    ) -> Result<()> {
        workspace.addresses(self)?;
        let _entered = self.gpu.enter()?;
        // SAFETY: the caller's contract, and either workspace serves this queue alone.
        unsafe {
            let queue = Queue::of(stream)?;
            let enqueue = |workspace: &Workspace| self.enqueue(input, output, workspace, stream);
            if workspace.claim(queue) {
                enqueue(workspace)
            } else {
                self.gpu.pool().lend(self, queue, stream, enqueue)
            }
        }
    }

    /// # Safety
    /// As [`launch_raw`](Self::launch_raw). The GPU is current, and whatever else uses `workspace`
    /// is ordered with `stream`.
    pub(super) unsafe fn enqueue(
        &self,
        input: u64,
        output: u64,
        workspace: &Workspace,
        stream: CUstream,
    ) -> Result<()> {
        let options = &self.problem.computation.options;
        for (buffer, address, dtype) in
            [("input", input, options.input), ("output", output, options.result)]
        {
            if !address.is_multiple_of(dtype.size() as u64) {
                return Err(Error::Misaligned { buffer, address, dtype });
            }
        }
        let (zeroed, scratch) = workspace.addresses(self)?;
        let buffers = Buffers {
            input: input.wrapping_add(self.problem.span.start as u64),
            output,
            zeroed,
            scratch,
        };
        for (launch, function) in self.plan.launches.iter().zip(&self.functions) {
            let params = launch.bind(&buffers);
            let mut arguments = [params.bytes().as_ptr().cast_mut().cast()];
            // SAFETY: the entry takes this one struct, planned for this grid; the caller vouches for the rest.
            let outcome = unsafe {
                driver::cuLaunchKernel(
                    function.0,
                    launch.blocks,
                    1,
                    1,
                    BLOCK,
                    1,
                    1,
                    launch.shared_bytes,
                    stream,
                    arguments.as_mut_ptr(),
                    ptr::null_mut(),
                )
            };
            outcome.map_err(blame(launch.entry.name))?;
        }
        Ok(())
    }

    /// Waits for `stream`, so that a fault is blamed on this plan's kernel and not on a later copy.
    pub(super) fn wait(&self, stream: &handles::Stream) -> Result<()> {
        let kernel = self.plan.launches.first().map_or("none", |launch| launch.entry.name);
        stream.wait().map_err(blame(kernel))
    }

    pub(super) fn problem(&self) -> &Problem {
        &self.problem
    }

    pub(super) fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    pub(super) fn scratch_bytes(&self) -> usize {
        self.plan.scratch_bytes()
    }

    /// The entries that it launches, for this project's tests and benchmarks.
    #[doc(hidden)]
    pub fn entries(&self) -> Vec<&'static str> {
        self.plan.entries()
    }
}

fn blame(kernel: &'static str) -> impl Fn(Failure) -> Error {
    move |failure| Error::Launch { kernel, cause: failure.to_string() }
}

impl fmt::Debug for Plan {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        (formatter.debug_struct("Plan").field("gpu", &self.gpu))
            .field("result_dtype", &self.result_dtype())
            .field("result_shape", &self.result_shape())
            .field("kernels", &self.entries())
            .finish_non_exhaustive()
    }
}
