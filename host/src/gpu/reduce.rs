//! Reducing device memory in one call. Plans and workspaces are kept, so a repeat only launches.

use std::hash::BuildHasher;
use std::num::NonZero;
use std::sync::{Arc, Mutex};

use cust::memory::{DeviceCopy, DeviceSlice};
use cust::stream::Stream;
use cust::sys::CUstream;
use lru::{DefaultHasher, LruCache};

use super::status::failed;
use super::{Gpu, Plan, buffers, driver, lock};
use crate::plan::Strategy;
use crate::problem::Problem;
use crate::{DType, Layout, Reduction, Result};

/// A plan takes a few KiB. With many more, a program whose shapes keep changing would spend longer
/// fetching memory for each new one than making it.
const MAX_PLANS: NonZero<usize> = NonZero::new(256).unwrap();

impl Gpu {
    /// Enqueues `reduction` of the tensor in `input` on `stream`, and returns at once. The result
    /// goes to the start of `output`, in C order. The rules for the buffers are [`Plan::launch`]'s.
    ///
    /// The first call that needs a kernel compiles it, and the first on a stream allocates a
    /// workspace. A GPU keeps its 256 latest plans, and the workspaces of its 128 latest streams.
    /// A CUDA graph that captures the call holds a workspace of its own until it is destroyed.
    pub fn reduce<T: DeviceCopy, U: DeviceCopy>(
        &self,
        input: &DeviceSlice<T>,
        dtype: DType,
        layout: &Layout,
        reduction: &Reduction,
        output: &mut DeviceSlice<U>,
        stream: &Stream,
    ) -> Result<()> {
        let _entered = self.visit()?;
        let plan = &self.plans().get(self, dtype, layout, reduction)?.plan;
        let (input, output) = buffers::addresses(&plan.problem, input, output)?;
        // SAFETY: the buffers suit the plan, and freeing one waits for the work that uses it.
        unsafe { launch(plan, input, output, stream.as_inner()) }
    }

    /// As [`reduce`](Self::reduce), on addresses and a stream that something else owns.
    ///
    /// # Safety
    /// `input` is the start of a buffer that holds `layout`, and `output` has room for a result of
    /// [`Reduction::result_shape`] and [`Reduction::result_dtype`]. Both are on this GPU and do not
    /// overlap. Until the work is done, nothing frees them, writes the input or touches the output.
    /// `stream` is null or a live stream of this GPU's primary context.
    pub unsafe fn reduce_raw(
        &self,
        input: u64,
        dtype: DType,
        layout: &Layout,
        reduction: &Reduction,
        output: u64,
        stream: CUstream,
    ) -> Result<()> {
        let _entered = self.visit()?;
        let plan = &self.plans().get(self, dtype, layout, reduction)?.plan;
        // SAFETY: the caller's contract.
        unsafe { launch(plan, input, output, stream) }
    }

    /// Waits for the work of `stream`, for the Python package.
    ///
    /// # Safety
    /// `stream` is as for [`reduce_raw`](Self::reduce_raw).
    #[doc(hidden)]
    pub unsafe fn wait_raw(&self, stream: CUstream) -> Result<()> {
        let _entered = self.visit()?;
        // SAFETY: the caller's contract.
        unsafe { driver::cuStreamSynchronize(stream) }.map_err(failed("run the reduction"))
    }
}

/// # Safety
/// As [`Gpu::reduce_raw`], and the plan's GPU is current.
unsafe fn launch(plan: &Plan, input: u64, output: u64, stream: CUstream) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe { plan.program.launch(plan.lowest(input, output)?, output, stream) }
}

/// The latest plans of one GPU. The key is a hash of the request, so that a lookup copies nothing.
pub(super) struct Plans {
    hasher: DefaultHasher,
    latest: Mutex<LruCache<u64, Arc<Planned>>>,
}

struct Planned {
    dtype: DType,
    layout: Layout,
    reduction: Reduction,
    plan: Plan,
}

impl Plans {
    pub fn new() -> Self {
        Self { hasher: DefaultHasher::default(), latest: Mutex::new(LruCache::new(MAX_PLANS)) }
    }

    /// `gpu` must be current.
    fn get(
        &self,
        gpu: &Gpu,
        dtype: DType,
        layout: &Layout,
        reduction: &Reduction,
    ) -> Result<Arc<Planned>> {
        let Reduction {
            axes,
            keepdims,
            ddof,
            skip_nan,
            last_index,
            out_dtype,
            custom,
            arguments,
            op,
            ranks,
            fill: _,
            ord: _,
            second: _,
        } = reduction;
        let custom = (custom.map(std::ptr::from_ref), arguments.map(f64::to_bits));
        let options = (keepdims, ddof.to_bits(), skip_nan, last_index, out_dtype, ranks);
        let key = self.hasher.hash_one((dtype, layout, op, custom, axes, options));
        if let Some(kept) = lock(&self.latest).get(&key)
            && (kept.dtype, &kept.layout, &kept.reduction) == (dtype, layout, reduction)
        {
            return Ok(kept.clone());
        }
        // This may compile a kernel, so it holds no lock.
        let plan = gpu.load(Problem::new(dtype, layout, reduction)?, &Strategy::default())?;
        let planned =
            Arc::new(Planned { dtype, layout: layout.clone(), reduction: reduction.clone(), plan });
        lock(&self.latest).put(key, planned.clone());
        Ok(planned)
    }
}
