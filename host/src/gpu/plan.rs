//! A reduction prepared for one GPU, and its launch.

use std::fmt;

use cust::memory::{DeviceCopy, DeviceSlice};
use cust::stream::Stream;
use cust::sys::CUstream;

use super::program::{Program, check_aligned};
use super::queue::Queue;
use super::{Gpu, Workspace, buffers};
use crate::plan::{self, Strategy};
use crate::problem::Problem;
use crate::{DType, Layout, Reduction, Result};

/// A reduction of one type and layout, planned and compiled. It never changes, so any number of
/// threads and streams may launch it at once.
#[derive(Clone)]
pub struct Plan {
    pub(super) problem: Problem,
    pub(super) program: Program,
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
        Ok(Plan { problem, program: Program::load(self, plan)? })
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
        let (program, input) = (&self.program, self.lowest(input, output)?);
        workspace.addresses(program)?;
        let _entered = program.gpu.enter()?;
        // SAFETY: the caller's contract, and either workspace serves this queue alone.
        unsafe {
            let queue = Queue::of(stream)?;
            let enqueue = |workspace: &Workspace| program.enqueue(input, output, workspace, stream);
            if workspace.claim(queue) {
                enqueue(workspace)
            } else {
                program.gpu.pool().lend(program, queue, stream, enqueue)
            }
        }
    }

    /// The address of the lowest element of the buffer at `input`, if it and `output` are aligned.
    pub(super) fn lowest(&self, input: u64, output: u64) -> Result<u64> {
        let options = &self.problem.computation.options;
        check_aligned("input", input, options.input)?;
        check_aligned("output", output, options.result)?;
        Ok(input.wrapping_add(self.problem.span.start as u64))
    }

    /// The entries that it launches, for this project's tests and benchmarks.
    #[doc(hidden)]
    pub fn entries(&self) -> Vec<&'static str> {
        self.program.plan.entries()
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        (formatter.debug_struct("Plan").field("gpu", &self.program.gpu))
            .field("result_dtype", &self.result_dtype())
            .field("result_shape", &self.result_shape())
            .field("kernels", &self.entries())
            .finish_non_exhaustive()
    }
}
