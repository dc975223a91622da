//! Running on the CPU, in a process that may be forked, interrupted or short of threads.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{process, ptr, slice};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use warpfold::Device;

use crate::error::exception;

/// The CPU device reduces fewer elements than this on the calling thread, without rayon.
const MIN_PARALLEL_ELEMENTS: usize = 1 << 18;
/// How long a signal may wait for its handler.
const SIGNAL_DELAY: Duration = Duration::from_millis(50);

/// Does `work` on so many `elements` with the CPU device, and with the GIL released. A signal handler
/// that raises, as Ctrl-C's does, ends it early.
pub fn run<T: Send>(
    py: Python,
    elements: usize,
    work: impl FnOnce(&Device) -> warpfold::Result<T> + Send,
) -> PyResult<T> {
    if elements < MIN_PARALLEL_ELEMENTS {
        return py.detach(|| work(&Device::cpu())).map_err(exception);
    }
    in_pool(py, work)
}

/// As [`run`], for any `work` that uses rayon.
pub fn in_pool<T: Send>(
    py: Python,
    work: impl FnOnce(&Device) -> warpfold::Result<T> + Send,
) -> PyResult<T> {
    let stop = Arc::new(AtomicBool::new(false));
    let device = Device::cpu_until(stop.clone());
    let (sender, mut receiver) = mpsc::channel();
    // Python runs handlers only on its main thread, so the caller stays free to run them.
    pool().map_err(PyRuntimeError::new_err)?.in_place_scope(|scope| {
        scope.spawn(move |_| drop(sender.send(work(&device))));
        let outcome = receive(py, &mut receiver);
        if outcome.is_err() {
            stop.store(true, Ordering::Relaxed);
            // The scope would wait too, but with the GIL held.
            py.detach(move || drop(receiver.recv()));
        }
        outcome?.map_err(exception)
    })
}

/// As [`run`], on a thread that is not Python's. It fails if the threads cannot be started.
pub fn run_without_python<T: Send>(
    elements: usize,
    work: impl FnOnce(&Device) -> T + Send,
) -> Result<T, String> {
    if elements < MIN_PARALLEL_ELEMENTS {
        return Ok(work(&Device::cpu()));
    }
    Ok(pool()?.install(|| work(&Device::cpu())))
}

/// Host memory for a result. With no bytes, the address may be null.
///
/// # Safety
/// The `len` bytes at `address` must be writable, and used by nothing else during `'a`.
pub unsafe fn bytes_at<'a>(address: usize, len: usize) -> &'a mut [u8] {
    if len == 0 {
        return &mut [];
    }
    // SAFETY: the caller's contract.
    unsafe { slice::from_raw_parts_mut(ptr::with_exposed_provenance_mut(address), len) }
}

/// Waits for a value, and runs signal handlers meanwhile.
fn receive<T: Send>(py: Python, receiver: &mut Receiver<T>) -> PyResult<T> {
    loop {
        let receiver = &mut *receiver;
        match py.detach(move || receiver.recv_timeout(SIGNAL_DELAY)) {
            Ok(value) => return Ok(value),
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            Err(panicked) => return Err(PyRuntimeError::new_err(panicked.to_string())),
        }
    }
}

/// This process's threads. rayon's global pool will not do: if it fails to start it panics for ever
/// after, and a fork, as `multiprocessing` and data loaders make, copies it without its threads.
fn pool() -> Result<&'static ThreadPool, String> {
    static POOL: Mutex<Option<(u32, &ThreadPool)>> = Mutex::new(None);
    let mut kept = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    let id = process::id();
    if let Some((owner, pool)) = *kept
        && owner == id
    {
        return Ok(pool);
    }
    let pool = ThreadPoolBuilder::new().thread_name(|_| "warpfold".into()).build();
    let pool = pool.map_err(|error| {
        format!(
            "cannot start warpfold's threads: {error}; RAYON_NUM_THREADS sets how many it needs"
        )
    })?;
    Ok(kept.insert((id, Box::leak(Box::new(pool)))).1)
}
