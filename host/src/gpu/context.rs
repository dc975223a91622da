//! A GPU that is ready for work.

use std::fmt;
use std::sync::{Mutex, OnceLock};

use cust::sys::CUcontext;

use super::driver::{self, output};
use super::modules::{self, Modules};
use super::pool::Pool;
use super::reduce::Plans;
use super::status::failed;
use super::{GpuInfo, lock};
use crate::Result;
use crate::plan::Chip;

/// A GPU, through its primary context: the one that the CUDA runtime, PyTorch, CuPy and JAX use.
///
/// Every handle to one GPU shares that context and the kernels compiled so far. Both last as long
/// as the process. Any number of threads may use a handle at once.
#[derive(Clone)]
pub struct Gpu(&'static Shared);

struct Shared {
    info: GpuInfo,
    context: Context,
    /// Set once the driver has shown that it can compile.
    has_compiler: OnceLock<()>,
    modules: Modules,
    plans: Plans,
    pool: Pool,
}

/// A context that is never released.
struct Context(CUcontext);

// SAFETY: the driver lets any thread use a context.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Gpu {
    /// Opens GPU number `ordinal`, or says why warpfold cannot run on it. The first call takes a
    /// few tenths of a second.
    pub fn new(ordinal: u32) -> Result<Self> {
        let gpu = Self::open(ordinal)?;
        if gpu.0.has_compiler.get().is_none() {
            let _entered = gpu.enter()?;
            modules::try_the_compiler().map_err(failed("compile a kernel"))?;
            gpu.0.has_compiler.get_or_init(|| ());
        }
        Ok(gpu)
    }

    fn open(ordinal: u32) -> Result<Self> {
        static OPEN: Mutex<Vec<Gpu>> = Mutex::new(Vec::new());
        let mut open = lock(&OPEN);
        if let Some(gpu) = open.iter().find(|gpu| gpu.ordinal() == ordinal) {
            return Ok(gpu.clone());
        }
        let (device, info) = GpuInfo::find(ordinal)?;
        info.check_age()?;
        // SAFETY: it writes one handle through the pointer.
        let context =
            output(|context| unsafe { driver::cuDevicePrimaryCtxRetain(context, device) });
        let gpu = Self(Box::leak(Box::new(Shared {
            info,
            context: Context(context.map_err(failed("create a context"))?),
            has_compiler: OnceLock::new(),
            modules: Modules::default(),
            plans: Plans::new(),
            pool: Pool::new(),
        })));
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
        let (mut free, mut total) = (0, 0);
        // SAFETY: it writes one value through each pointer.
        unsafe { driver::cuMemGetInfo_v2(&mut free, &mut total) }
            .map_err(failed("report its free memory"))?;
        Ok((free, total))
    }

    /// Makes this thread's own `cust` calls use this GPU. warpfold's calls do not need it.
    pub fn make_current(&self) -> Result<()> {
        // SAFETY: the context is never released.
        unsafe { driver::cuCtxSetCurrent(self.0.context.0) }
            .map_err(failed("switch to its context"))
    }

    /// Makes this GPU current until the guard is dropped, or for good on a thread that had none.
    pub(super) fn enter(&self) -> Result<Entered> {
        let mut entered = self.visit()?;
        entered.previous.take_if(|previous| previous.is_null());
        Ok(entered)
    }

    /// As [`enter`](Self::enter), but a thread that had no GPU is left with none: the CUDA runtime
    /// would take this one for the thread's own choice.
    pub(super) fn visit(&self) -> Result<Entered> {
        // SAFETY: it writes one handle through the pointer.
        let current = output(|context| unsafe { driver::cuCtxGetCurrent(context) })
            .map_err(failed("find the current context"))?;
        if current == self.0.context.0 {
            return Ok(Entered { previous: None });
        }
        self.make_current().map(|()| Entered { previous: Some(current) })
    }

    pub(super) fn chip(&self) -> Chip {
        Chip { multiprocessors: self.multiprocessors(), shared_bytes: self.0.info.shared_bytes }
    }

    pub(super) fn modules(&self) -> &Modules {
        &self.0.modules
    }

    pub(super) fn plans(&self) -> &Plans {
        &self.0.plans
    }

    pub(super) fn pool(&self) -> &Pool {
        &self.0.pool
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = formatter.debug_struct("Gpu");
        fields.field("ordinal", &self.ordinal()).field("name", &self.name()).finish_non_exhaustive()
    }
}

/// Gives a thread back the context it had, so that other libraries keep their device.
pub(super) struct Entered {
    previous: Option<CUcontext>,
}

impl Drop for Entered {
    fn drop(&mut self) {
        if let Some(previous) = self.previous {
            // SAFETY: this context was current a moment ago, on this thread, or is null.
            let _ = unsafe { driver::cuCtxSetCurrent(previous) };
        }
    }
}
