//! What can be learned of a GPU without creating a context on it.

use std::ffi::CStr;

use cust::sys::CUdevice;
use cust::sys::CUdevice_attribute::*;

use super::driver::{self, output};
use super::status::{Failure, failed};
use crate::{Error, Result};

/// The kernels use instructions that came with this compute capability.
const OLDEST: (u32, u32) = (8, 0);
/// Their PTX came with this version of CUDA, in driver 495.
const OLDEST_CUDA: (u32, u32) = (11, 5);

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
    /// Whether it and its driver are new enough for warpfold. [`Gpu::new`](super::Gpu::new) says
    /// why one cannot be used.
    pub supported: bool,
    pub(super) shared_bytes: u32,
    /// The newest version of CUDA that the driver supports.
    cuda: (u32, u32),
}

impl GpuInfo {
    /// Describes every GPU. With no driver or no GPU, the error says which is missing.
    pub fn all() -> Result<Vec<Self>> {
        (0..count()?).map(|ordinal| Ok(Self::find(ordinal)?.1)).collect()
    }

    pub(super) fn find(ordinal: u32) -> Result<(CUdevice, Self)> {
        let count = count()?;
        if ordinal >= count {
            return Err(Error::NoGpu {
                reason: format!("there is no number {ordinal} among the {count} found"),
            });
        }
        Self::describe(ordinal).map_err(failed("describe the GPU"))
    }

    fn describe(ordinal: u32) -> Result<(CUdevice, Self), Failure> {
        let mut name = [0; 256];
        // SAFETY: each call writes one value through its pointer, or a name of at most 255 bytes.
        unsafe {
            let device = output(|device| driver::cuDeviceGet(device, ordinal as i32))?;
            let attribute = |attribute| {
                output(|value| driver::cuDeviceGetAttribute(value, attribute, device))
                    .map(i32::cast_unsigned)
            };
            let compute_capability = (
                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            );
            let version = output(|version| driver::cuDriverGetVersion(version))?.cast_unsigned();
            let cuda = (version / 1000, version % 1000 / 10);
            driver::cuDeviceGetName(name.as_mut_ptr(), 255, device)?;
            let info = Self {
                ordinal,
                name: CStr::from_bytes_until_nul(&name).unwrap_or(c"").to_string_lossy().into(),
                compute_capability,
                memory_bytes: output(|bytes| driver::cuDeviceTotalMem_v2(bytes, device))?,
                multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
                supported: compute_capability >= OLDEST && cuda >= OLDEST_CUDA,
                shared_bytes: attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)?,
                cuda,
            };
            Ok((device, info))
        }
    }

    /// Says which of the GPU and its driver is too old, if either is.
    pub(super) fn check_age(&self) -> Result<()> {
        match self.compute_capability {
            _ if self.supported => Ok(()),
            capability if capability < OLDEST => {
                Err(Error::OldGpu { name: self.name.clone(), capability })
            }
            _ => Err(Error::OldDriver { cuda: self.cuda }),
        }
    }
}

fn count() -> Result<u32> {
    driver::initialize()?;
    // SAFETY: it writes one value through the pointer.
    let count = output(|count| unsafe { driver::cuDeviceGetCount(count) });
    count.map(i32::cast_unsigned).map_err(failed("count the GPUs"))
}
