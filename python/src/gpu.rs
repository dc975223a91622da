//! Launching on a caller's stream. Plans and workspaces are kept, so a repeated call only launches.
//!
//! Call these with the GIL released: they may compile a kernel or wait for a lock.

use std::collections::HashMap;
use std::ptr;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use warpfold::gpu::cust::sys::{self, CUcontext, CUresult, CUstream};
use warpfold::gpu::{Gpu, Plan, Workspace};
use warpfold::{DType, Error, Layout, Result};

use crate::array::Array;
use crate::reduction::Reduction;

/// A cache that reaches its limit is emptied: plans take microseconds to make again, and a program
/// with this many streams is making and destroying them.
const MAX_PLANS: usize = 4096;
const MAX_STREAMS: usize = 128;

/// The handles that CUDA and DLPack give to the legacy and the per-thread default streams.
pub const LEGACY_STREAM: usize = 1;
const PER_THREAD_STREAM: usize = 2;

/// Launches that are sure to run one after another, and so can share a workspace.
#[derive(PartialEq, Eq, Hash)]
struct Queue {
    gpu: u32,
    stream: usize,
    thread: Option<ThreadId>,
}

type Cache<K, V> = LazyLock<Mutex<HashMap<K, V>>>;

static PLANS: Cache<(u32, DType, Layout, Reduction), Arc<Plan>> = LazyLock::new(Mutex::default);
static STREAMS: Cache<Queue, Arc<Mutex<Option<Workspace>>>> = LazyLock::new(Mutex::default);
/// By capture and stream. A graph may be replayed at any time, so these are never freed or reused.
static GRAPHS: Cache<(u64, usize), Vec<Workspace>> = LazyLock::new(Mutex::default);

/// Enqueues `reduction` of `input`, which is on `gpu`.
///
/// # Safety
/// As [`Plan::launch_raw`].
pub unsafe fn launch(
    gpu: &Gpu,
    reduction: &Reduction,
    input: &Array,
    output: u64,
    stream: usize,
) -> Result<()> {
    let _current = Current::enter(gpu)?;
    let launch = |plan: &Plan, workspace: &mut Workspace| {
        // SAFETY: the caller's contract.
        unsafe { plan.launch_raw(input.start as u64, output, workspace, stream as CUstream) }
    };
    if let Some(capture) = capture_id(stream)? {
        let _relaxed = RelaxedCapture::enter()?;
        let plan = plan(gpu, reduction, input)?;
        let mut graphs = lock(&GRAPHS);
        let workspaces = graphs.entry((capture, stream)).or_default();
        if !workspaces.last().is_some_and(|workspace| workspace.fits(&plan)) {
            workspaces.push(Workspace::new(gpu, [&*plan])?);
        }
        return launch(&plan, workspaces.last_mut().expect("one fits"));
    }
    let plan = plan(gpu, reduction, input)?;
    let slot = workspace_slot(gpu, stream);
    let mut slot = lock(&slot);
    match &mut *slot {
        Some(workspace) if workspace.fits(&plan) => launch(&plan, workspace),
        // Freeing the smaller one waits for the work that uses it.
        _ => launch(&plan, slot.insert(Workspace::new(gpu, [&*plan])?)),
    }
}

fn plan(gpu: &Gpu, reduction: &Reduction, input: &Array) -> Result<Arc<Plan>> {
    let key = (gpu.ordinal(), input.dtype, input.layout.clone(), reduction.clone());
    if let Some(plan) = lock(&PLANS).get(&key) {
        return Ok(plan.clone());
    }
    let plan = Arc::new(gpu.plan(input.dtype, &input.layout, &reduction.request())?);
    let mut plans = lock(&PLANS);
    if plans.len() >= MAX_PLANS {
        plans.clear();
    }
    plans.insert(key, plan.clone());
    Ok(plan)
}

fn workspace_slot(gpu: &Gpu, stream: usize) -> Arc<Mutex<Option<Workspace>>> {
    let thread = (stream == PER_THREAD_STREAM).then(|| thread::current().id());
    let queue = Queue { gpu: gpu.ordinal(), stream: stream.max(LEGACY_STREAM), thread };
    let mut streams = lock(&STREAMS);
    if streams.len() >= MAX_STREAMS && !streams.contains_key(&queue) {
        streams.clear();
    }
    streams.entry(queue).or_default().clone()
}

/// Which capture into a CUDA graph `stream` is part of, if any.
fn capture_id(stream: usize) -> Result<Option<u64>> {
    if stream <= LEGACY_STREAM {
        return Ok(None);
    }
    let none = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
    let (mut status, mut id) = (none, 0);
    // SAFETY: the stream is live, and the driver writes one value through each pointer.
    let outcome = unsafe { sys::cuStreamGetCaptureInfo(stream as CUstream, &mut status, &mut id) };
    check(outcome, "query the stream")?;
    Ok((status != none).then_some(id))
}

/// Lets this thread allocate and compile during a capture, until it is dropped.
struct RelaxedCapture(sys::CUstreamCaptureMode);

impl RelaxedCapture {
    fn enter() -> Result<Self> {
        let mut mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: it swaps one value through the pointer.
        check(unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) }, "relax the capture")?;
        Ok(Self(mode))
    }
}

impl Drop for RelaxedCapture {
    fn drop(&mut self) {
        // SAFETY: as in `enter`.
        unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut self.0) };
    }
}

/// Makes a GPU current until it is dropped, and then gives the thread back the context it had.
pub struct Current(CUcontext);

impl Current {
    pub fn enter(gpu: &Gpu) -> Result<Self> {
        let mut previous = ptr::null_mut();
        // SAFETY: it writes one handle through the pointer.
        check(unsafe { sys::cuCtxGetCurrent(&mut previous) }, "find the current context")?;
        gpu.make_current()?;
        Ok(Self(previous))
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: this was the thread's context a moment ago, or null.
        unsafe { sys::cuCtxSetCurrent(self.0) };
    }
}

pub fn check(outcome: CUresult, action: &'static str) -> Result<()> {
    match outcome {
        CUresult::CUDA_SUCCESS => Ok(()),
        failure => Err(Error::Driver { action, cause: format!("{failure:?}") }),
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
