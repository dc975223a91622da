//! A GPU that is ready for work.

use std::sync::{Mutex, PoisonError};
use std::{fmt, ptr};

use cust::context::Context;
use cust::error::CudaError;
use cust::sys;

use super::GpuInfo;
use super::driver::{check, failed};
use super::modules::Modules;
use crate::plan::Chip;
use crate::{Error, Result};

/// A GPU, through its primary context: the one that the CUDA runtime, PyTorch, CuPy and JAX use.
///
/// Every handle to one GPU shares that context and the kernels compiled so far. Both last as long
/// as the process. Any number of threads may use a handle at once.
#[derive(Clone)]
pub struct Gpu(&'static Shared);

struct Shared {
    info: GpuInfo,
    context: Context,
    modules: Modules,
}

impl Gpu {
    /// Opens GPU number `ordinal`. The first call takes a few tenths of a second.
    pub fn new(ordinal: u32) -> Result<Self> {
        static OPEN: Mutex<Vec<Gpu>> = Mutex::new(Vec::new());
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(gpu) = open.iter().find(|gpu| gpu.ordinal() == ordinal) {
            return Ok(gpu.clone());
        }
        let (device, info) = GpuInfo::find(ordinal)?;
        if !info.supported {
            return Err(Error::OldGpu { name: info.name, capability: info.compute_capability });
        }
        // Creating a context also makes it current.
        let _restore = Entered::from_current()?;
        let context = Context::new(device).map_err(|error| match error {
            CudaError::OutOfMemory => Error::Driver {
                action: "create a context",
                cause: "the GPU is out of memory".into(),
            },
            error => failed("create a context")(error),
        })?;
        let gpu = Self(Box::leak(Box::new(Shared { info, context, modules: Modules::default() })));
        open.push(gpu.clone());
        Ok(gpu)
    }

    /// Its number, as CUDA counts.
    pub fn ordinal(&self) -> u32 {
        self.0.info.ordinal
    }

    /// Its model.
    pub fn name(&self) -> &str {
        &self.0.info.name
    }

    /// Its compute capability: major and minor.
    pub fn compute_capability(&self) -> (u32, u32) {
        self.0.info.compute_capability
    }

    /// How many multiprocessors it has.
    pub fn multiprocessors(&self) -> u32 {
        self.0.info.multiprocessors
    }

    /// Its free and total memory, in bytes.
    pub fn memory(&self) -> Result<(usize, usize)> {
        let _entered = self.enter()?;
        cust::memory::mem_get_info().map_err(failed("report its free memory"))
    }

    /// Makes this thread's own `cust` calls use this GPU. warpfold's calls do not need it.
    pub fn make_current(&self) -> Result<()> {
        // SAFETY: the context is never released.
        check(unsafe { sys::cuCtxSetCurrent(self.0.context.as_raw()) }, "switch to its context")
    }

    /// Makes this GPU current until the guard is dropped.
    pub(super) fn enter(&self) -> Result<Entered> {
        let mut entered = Entered::from_current()?;
        if entered.previous == self.0.context.as_raw() {
            entered.previous = ptr::null_mut();
        } else {
            self.make_current()?;
        }
        Ok(entered)
    }

    pub(super) fn chip(&self) -> Chip {
        Chip { multiprocessors: self.multiprocessors(), shared_bytes: self.0.info.shared_bytes }
    }

    pub(super) fn modules(&self) -> &Modules {
        &self.0.modules
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.info.fmt(formatter)
    }
}

/// Gives a thread back the context it had, if it had one, so that other libraries keep their device.
pub(super) struct Entered {
    previous: sys::CUcontext,
}

impl Entered {
    fn from_current() -> Result<Self> {
        let mut previous = ptr::null_mut();
        // SAFETY: it writes one handle through the pointer.
        check(unsafe { sys::cuCtxGetCurrent(&mut previous) }, "find the current context")?;
        Ok(Self { previous })
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        if !self.previous.is_null() {
            // SAFETY: this context was current a moment ago, on this thread.
            unsafe { sys::cuCtxSetCurrent(self.previous) };
        }
    }
}
