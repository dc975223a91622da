//! Running on the CPU in a process that may have been forked.

use std::process;
use std::sync::{Mutex, OnceLock, PoisonError};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use warpfold::Device;

use crate::error::exception;

/// Does `work` on the CPU device, with the GIL released.
pub fn run<T: Send>(
    py: Python,
    work: impl FnOnce(&Device) -> warpfold::Result<T> + Send,
) -> PyResult<T> {
    let pool = pool_after_fork()?;
    let work = || work(&Device::cpu());
    py.detach(|| match pool {
        Some(pool) => pool.install(work),
        None => work(),
    })
    .map_err(exception)
}

/// A fork, as `multiprocessing` and data loaders make, copies rayon's global pool without its
/// threads, so a child that used it would wait for ever. Each child gets a pool of its own.
fn pool_after_fork() -> PyResult<Option<&'static ThreadPool>> {
    static FIRST_USER: OnceLock<u32> = OnceLock::new();
    static POOL: Mutex<Option<(u32, &ThreadPool)>> = Mutex::new(None);
    let id = process::id();
    if *FIRST_USER.get_or_init(|| id) == id {
        return Ok(None);
    }
    let mut pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    if pool.is_none_or(|(owner, _)| owner != id) {
        let new = ThreadPoolBuilder::new().build();
        let new = new.map_err(|error| PyRuntimeError::new_err(error.to_string()))?;
        *pool = Some((id, Box::leak(Box::new(new))));
    }
    Ok(pool.map(|(_, pool)| pool))
}
