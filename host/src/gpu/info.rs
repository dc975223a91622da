//! What can be learned of a GPU without creating a context on it.

use cust::device::{Device, DeviceAttribute};

use super::driver::{self, failed};
use crate::{Error, Result};

/// The kernels use instructions that came with this compute capability.
const OLDEST: (u32, u32) = (8, 0);

/// A description of a GPU.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GpuInfo {
    /// Its number, as CUDA counts.
    pub ordinal: u32,
    /// Its model.
    pub name: String,
    /// Major and minor.
    pub compute_capability: (u32, u32),
    /// All its memory, used or free.
    pub memory_bytes: usize,
    /// How many multiprocessors it has.
    pub multiprocessors: u32,
    /// Whether warpfold's kernels run on it.
    pub supported: bool,
    pub(super) shared_bytes: u32,
}

impl GpuInfo {
    /// Describes every GPU. With no driver or no GPU, the error says which is missing.
    pub fn all() -> Result<Vec<Self>> {
        (0..count()?).map(|ordinal| Ok(Self::find(ordinal)?.1)).collect()
    }

    pub(super) fn find(ordinal: u32) -> Result<(Device, Self)> {
        let count = count()?;
        if ordinal >= count {
            return Err(Error::NoGpu {
                reason: format!("there is no number {ordinal} among the {count} found"),
            });
        }
        let describe = || {
            let device = Device::get_device(ordinal)?;
            let attribute = |attribute| device.get_attribute(attribute).map(|value| value as u32);
            let compute_capability = (
                attribute(DeviceAttribute::ComputeCapabilityMajor)?,
                attribute(DeviceAttribute::ComputeCapabilityMinor)?,
            );
            let info = Self {
                ordinal,
                name: device.name()?,
                compute_capability,
                memory_bytes: device.total_memory()?,
                multiprocessors: attribute(DeviceAttribute::MultiprocessorCount)?,
                supported: compute_capability >= OLDEST,
                shared_bytes: attribute(DeviceAttribute::MaxSharedMemoryPerMultiprocessor)?,
            };
            Ok((device, info))
        };
        describe().map_err(failed("describe the GPU"))
    }
}

fn count() -> Result<u32> {
    driver::initialize()?;
    Device::num_devices().map_err(failed("count the GPUs"))
}
