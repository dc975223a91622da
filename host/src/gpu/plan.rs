//! A reduction prepared for one GPU, and its launch.

use std::ptr;

use cust::memory::{DeviceCopy, DeviceSlice};
use cust::stream::Stream;
use cust::sys::{self, CUstream};
use warpfold_kernels::BLOCK;

use super::driver::status;
use super::modules::Function;
use super::{Gpu, Workspace};
use crate::plan::{self, Buffers, Strategy};
use crate::problem::Problem;
use crate::{DType, Error, Layout, Reduction, Result};

/// A reduction of one type and layout, planned and compiled. It never changes, so any number of
/// threads and streams may launch it at once, each with its own [`Workspace`].
#[derive(Clone, Debug)]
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
        let plan = plan::Plan::new(&problem, self.chip(), strategy)?;
        let _entered = self.enter()?;
        let functions = plan
            .entries()
            .into_iter()
            .map(|name| self.modules().function(name))
            .collect::<Result<_>>()?;
        Ok(Plan { gpu: self.clone(), problem, plan, functions })
    }
}

impl Plan {
    /// The type of the result.
    pub fn result_dtype(&self) -> DType {
        self.problem.options.result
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
    /// The buffers are taken as bytes, so `u16` can stand for `f16`. An arg op that skips NaNs
    /// gives -1 where nothing is left. The result is ready once `stream` has got this far.
    pub fn launch<T: DeviceCopy, U: DeviceCopy>(
        &self,
        input: &DeviceSlice<T>,
        output: &mut DeviceSlice<U>,
        workspace: &mut Workspace,
        stream: &Stream,
    ) -> Result<()> {
        let sizes = [
            ("input", self.problem.span.end, input.len() * size_of::<T>()),
            ("output", self.result_bytes(), output.len() * size_of::<U>()),
        ];
        if let Some((buffer, needed, actual)) =
            sizes.into_iter().find(|(_, needed, actual)| actual < needed)
        {
            return Err(Error::BufferSize { buffer, needed, actual });
        }
        // SAFETY: both buffers are long enough, and freeing one waits for the work that uses it.
        unsafe {
            self.launch_raw(
                input.as_device_ptr().as_raw(),
                output.as_device_ptr().as_raw(),
                workspace,
                stream.as_inner(),
            )
        }
    }

    /// As [`launch`](Self::launch), on addresses and a stream that something else owns.
    ///
    /// # Safety
    /// `input` is the start of a buffer that holds the plan's layout, and `output` has room for
    /// [`result_bytes`](Self::result_bytes). Both are on the plan's GPU and do not overlap. Until the
    /// work is done, nothing frees them, writes the input or touches the output. `stream` is null or
    /// a live stream of that GPU's primary context.
    pub unsafe fn launch_raw(
        &self,
        input: u64,
        output: u64,
        workspace: &mut Workspace,
        stream: CUstream,
    ) -> Result<()> {
        let options = &self.problem.options;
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
        let _entered = self.gpu.enter()?;
        for (launch, function) in self.plan.launches.iter().zip(&self.functions) {
            let params = launch.bind(&buffers);
            let mut arguments = [params.bytes().as_ptr().cast_mut().cast()];
            // SAFETY: the entry takes this one struct, planned for this grid; the caller vouches for the rest.
            let outcome = unsafe {
                sys::cuLaunchKernel(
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
            status(outcome).map_err(|cause| Error::Launch { kernel: launch.entry.name, cause })?;
        }
        Ok(())
    }

    /// Waits for `stream`, so that a fault is blamed on this plan's kernel and not on a later copy.
    pub(super) fn wait(&self, stream: &Stream) -> Result<()> {
        let kernel = self.plan.launches.first().map_or("none", |launch| launch.entry.name);
        // SAFETY: the stream is live.
        status(unsafe { sys::cuStreamSynchronize(stream.as_inner()) })
            .map_err(|cause| Error::Launch { kernel, cause })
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
