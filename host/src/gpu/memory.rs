//! Memory on a GPU.

use super::Gpu;
use super::driver::{self, output};
use super::handles::Stream;
use super::queue::RelaxedCapture;
use super::status::{Failure, failed};
use crate::{Error, Result};

/// Uninitialised bytes that any thread may free. It is public for the Python package alone.
#[derive(Debug)]
pub struct Allocation {
    gpu: Gpu,
    address: u64,
    bytes: usize,
}

impl Allocation {
    /// Allocates `bytes` on `gpu`.
    pub fn new(gpu: &Gpu, bytes: usize) -> Result<Self> {
        let (_entered, _relaxed) = (gpu.visit()?, RelaxedCapture::enter());
        // SAFETY: it writes one address through the pointer.
        match output(|address| unsafe { driver::cuMemAlloc_v2(address, bytes.max(1)) }) {
            Ok(address) => Ok(Self { gpu: gpu.clone(), address, bytes }),
            Err(Failure::OUT_OF_MEMORY) => {
                Err(Error::OutOfGpuMemory { bytes, free: gpu.memory()?.0 })
            }
            Err(failure) => Err(failed("allocate memory")(failure)),
        }
    }

    /// The GPU that it is on.
    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// The address of its first byte.
    pub fn address(&self) -> u64 {
        self.address
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Fills `out` with the bytes at `offset`, once `stream` has done its work.
    pub(super) fn download(&self, offset: usize, out: &mut [u8], stream: &Stream) -> Result<()> {
        assert!(offset.saturating_add(out.len()) <= self.bytes, "a download leaves its buffer");
        let from = self.address + offset as u64;
        // SAFETY: both ranges are in bounds, and stay borrowed until the wait is over.
        unsafe { driver::cuMemcpyDtoHAsync_v2(out.as_mut_ptr(), from, out.len(), stream.raw()) }
            .and_then(|()| stream.wait())
            .map_err(failed("download a result"))
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let (_entered, _relaxed) = (self.gpu.visit(), RelaxedCapture::enter());
        // SAFETY: it is freed once, and the driver waits for work that still uses it.
        let _ = unsafe { driver::cuMemFree_v2(self.address) };
    }
}
