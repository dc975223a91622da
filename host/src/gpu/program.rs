//! Launches that are planned and compiled for one GPU.

use std::ptr;
use std::sync::Arc;

use cust::sys::CUstream;
use warpfold_kernels::BLOCK;

use super::modules::Function;
use super::pool::give_to_graph;
use super::queue::Queue;
use super::status::{Failure, failed};
use super::{Gpu, Workspace, driver, handles};
use crate::catalog::HELPERS_PTX;
use crate::plan::{self, Buffers};
use crate::{DType, Error, Result};

#[derive(Clone)]
pub(super) struct Program {
    pub gpu: Gpu,
    pub plan: plan::Plan,
    functions: Vec<Function>,
}

impl Program {
    /// `gpu` must be current.
    pub fn load(gpu: &Gpu, plan: plan::Plan) -> Result<Self> {
        let function = |launch: &plan::Launch| {
            gpu.modules()
                .function(launch.fold.map_or(HELPERS_PTX, |fold| fold.ptx), launch.entry.name)
        };
        let functions = plan.launches.iter().map(function).collect::<Result<_>>()?;
        Ok(Self { gpu: gpu.clone(), plan, functions })
    }

    /// [`enqueue`](Self::enqueue), with the workspace that the GPU keeps for `stream`.
    ///
    /// # Safety
    /// As that method.
    pub unsafe fn launch(&self, input: u64, output: u64, stream: CUstream) -> Result<()> {
        // SAFETY: the caller's contract, and the workspace serves this stream alone.
        unsafe {
            let enqueue = |workspace: &_| self.enqueue(input, output, workspace, stream);
            self.gpu.pool().lend(self, Queue::of(stream)?, stream, enqueue)
        }
    }

    /// # Safety
    /// `input` and `output` are as [`Buffers`] has them, and suit the plan until the work is done.
    /// `stream` is live, the GPU is current, and whatever else uses `workspace` is ordered with `stream`.
    pub unsafe fn enqueue(
        &self,
        input: u64,
        output: u64,
        workspace: &Workspace,
        stream: CUstream,
    ) -> Result<()> {
        let (zeroed, scratch) = workspace.addresses(self)?;
        if !self.plan.preload.is_empty() {
            // SAFETY: the caller's contract, and the scratch memory is at least that long.
            unsafe { preload(&self.plan.preload, scratch, stream) }?;
        }
        let buffers = Buffers { input, output, zeroed, scratch };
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
    pub fn wait(&self, stream: &handles::Stream) -> Result<()> {
        let kernel = self.plan.launches.first().map_or("none", |launch| launch.entry.name);
        stream.wait().map_err(blame(kernel))
    }
}

/// Enqueues a copy of `bytes` to `address`.
///
/// # Safety
/// There is room for them there. `stream` is live, and its GPU is current.
unsafe fn preload(bytes: &[u8], address: u64, stream: CUstream) -> Result<()> {
    // SAFETY: the caller's contract. The driver has read pageable memory by the time it returns, but
    // a graph reads it whenever it runs, and so holds a copy.
    unsafe {
        let mut from = bytes.as_ptr();
        if let Queue::Capture { graph, .. } = Queue::of(stream)? {
            let copy = Arc::new(bytes.to_vec());
            from = copy.as_ptr();
            give_to_graph(copy, ptr::with_exposed_provenance_mut(graph))?;
        }
        driver::cuMemcpyHtoDAsync_v2(address, from, bytes.len(), stream)
            .map_err(failed("upload a list"))
    }
}

/// Fails unless `address` suits elements of `dtype`.
pub(super) fn check_aligned(buffer: &'static str, address: u64, dtype: DType) -> Result<()> {
    match address.is_multiple_of(dtype.size() as u64) {
        true => Ok(()),
        false => Err(Error::Misaligned { buffer, address, dtype }),
    }
}

fn blame(kernel: &'static str) -> impl Fn(Failure) -> Error {
    move |failure| Error::Launch { kernel, cause: failure.to_string() }
}
