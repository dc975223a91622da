//! Memory on a GPU.

use std::mem::ManuallyDrop;

use cust::error::CudaError;
use cust::memory::DeviceBuffer;
use cust::sys;

use super::driver::{check, failed};
use super::{Gpu, Plan};
use crate::plan::{TALLY_OFFSET, ZEROED_BYTES};
use crate::{Error, Result};

/// Uninitialised bytes that any thread may free.
#[derive(Debug)]
pub(super) struct Allocation {
    gpu: Gpu,
    buffer: ManuallyDrop<DeviceBuffer<u8>>,
}

impl Allocation {
    pub fn new(gpu: &Gpu, bytes: usize) -> Result<Self> {
        let _entered = gpu.enter()?;
        // SAFETY: the host never reads the buffer as values, only through copies after it is written.
        match unsafe { DeviceBuffer::uninitialized(bytes.max(1)) } {
            Ok(buffer) => Ok(Self { gpu: gpu.clone(), buffer: ManuallyDrop::new(buffer) }),
            Err(CudaError::OutOfMemory) => {
                Err(Error::OutOfGpuMemory { bytes, free: gpu.memory()?.0 })
            }
            Err(error) => Err(failed("allocate memory")(error)),
        }
    }

    pub fn address(&self) -> u64 {
        self.buffer.as_device_ptr().as_raw()
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let _entered = self.gpu.enter();
        // SAFETY: the buffer is not used again. The driver waits for work that still uses it.
        unsafe { ManuallyDrop::drop(&mut self.buffer) };
    }
}

/// Scratch memory for launches. Use one for each stream: launches that share one must not overlap.
#[derive(Debug)]
pub struct Workspace {
    memory: Allocation,
    scratch_bytes: usize,
}

impl Workspace {
    /// A workspace large enough for each of `plans`. It is at most 33 MiB.
    pub fn new<'a>(gpu: &Gpu, plans: impl IntoIterator<Item = &'a Plan>) -> Result<Self> {
        let scratch_bytes = plans.into_iter().map(Plan::scratch_bytes).max().unwrap_or(0);
        let memory = Allocation::new(gpu, ZEROED_BYTES + scratch_bytes)?;
        let _entered = gpu.enter()?;
        // SAFETY: the range is inside the allocation. Waiting makes the zeros visible to every stream.
        unsafe {
            check(sys::cuMemsetD8_v2(memory.address(), 0, ZEROED_BYTES), "clear a workspace")?;
            check(sys::cuStreamSynchronize(std::ptr::null_mut()), "clear a workspace")?;
        }
        Ok(Self { memory, scratch_bytes })
    }

    /// Whether `plan` can be launched with this workspace.
    pub fn fits(&self, plan: &Plan) -> bool {
        self.addresses(plan).is_ok()
    }

    /// How many times finished launches took the exact slow path, for this project's tests.
    #[doc(hidden)]
    pub fn times_redone(&self) -> Result<u32> {
        let (_entered, mut tally) = (self.memory.gpu.enter()?, 0_u32);
        // SAFETY: the tally is a `u32` inside the allocation.
        let outcome = unsafe {
            sys::cuMemcpyDtoH_v2((&raw mut tally).cast(), self.memory.address() + TALLY_OFFSET, 4)
        };
        check(outcome, "read a workspace").map(|()| tally)
    }

    /// The addresses of the zeroed part and of the scratch part, if they suit `plan`.
    pub(super) fn addresses(&self, plan: &Plan) -> Result<(u64, u64)> {
        let (ours, theirs) = (self.memory.gpu.ordinal(), plan.gpu().ordinal());
        if ours != theirs {
            return Err(Error::WrongGpu { workspace: ours, plan: theirs });
        }
        if self.scratch_bytes < plan.scratch_bytes() {
            return Err(Error::BufferSize {
                buffer: "workspace",
                needed: plan.scratch_bytes(),
                actual: self.scratch_bytes,
            });
        }
        Ok((self.memory.address(), self.memory.address() + ZEROED_BYTES as u64))
    }
}
