//! The embedded PTX, compiled by the driver one entry at a time, on first use.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::ptr;
use std::sync::{Arc, Mutex, PoisonError};

use cust::sys::{self, CUfunction};
use warpfold_kernels::archive;

use super::driver::{self, output};
use super::queue::RelaxedCapture;
use super::status::Failure;
use crate::plan::MAX_SHARED_BYTES;
use crate::{Error, Result};

/// A compiled kernel, whose module is never unloaded.
#[derive(Clone, Copy, Debug)]
pub(super) struct Function(pub CUfunction);

// SAFETY: the driver lets any thread use a function handle.
unsafe impl Send for Function {}
// SAFETY: as above.
unsafe impl Sync for Function {}

/// A lock for each entry, so that threads compile different ones at once and the same one once.
#[derive(Default)]
pub(super) struct Modules(Mutex<HashMap<Key, Arc<Mutex<Option<Function>>>>>);

/// The address of an archive, and a name in it. Two crates may use one name.
type Key = (usize, &'static str);

impl Modules {
    /// The kernel called `name` in the archive `ptx`, in the current context.
    pub fn function(&self, ptx: &'static [u8], name: &'static str) -> Result<Function> {
        let slot = self
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry((ptx.as_ptr().addr(), name))
            .or_default()
            .clone();
        let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
        match *slot {
            Some(function) => Ok(function),
            None => Ok(*slot.insert(
                compile(ptx, name).map_err(|cause| Error::Compile { kernel: name, cause })?,
            )),
        }
    }
}

fn compile(ptx: &[u8], name: &str) -> Result<Function, String> {
    if ptx.is_empty() {
        return Err(
            "its crate was built without GPU kernels, which need the source of `core`: run \
                    `rustup component add rust-src`, and build again"
                .into(),
        );
    }
    let ptx = archive::module(ptx, name).map_err(|error| error.to_string())?;
    let text = |text: &str| CString::new(text).map_err(|error| error.to_string());
    load(&text(&ptx)?, &text(name)?).map_err(|failure| failure.to_string())
}

/// Compiles an empty kernel, so that a driver with no compiler is known before any data is sent.
pub(super) fn try_the_compiler() -> Result<(), Failure> {
    let ptx = c".version 7.5\n.target sm_80\n.address_size 64\n.visible .entry empty() { ret; }\n";
    load(ptx, c"empty").map(drop)
}

/// Compiles `ptx` in the current context, and finds the kernel called `name` in it.
fn load(ptx: &CStr, name: &CStr) -> Result<Function, Failure> {
    let (_relaxed, none) = (RelaxedCapture::enter(), ptr::null_mut());
    let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    // SAFETY: each handle is written before it is used, and every supported GPU allows a block this
    // much shared memory.
    unsafe {
        let module = output(|to| driver::cuModuleLoadDataEx(to, ptx.as_ptr(), 0, none, none))?;
        let function = output(|to| driver::cuModuleGetFunction(to, module, name.as_ptr()))?;
        driver::cuFuncSetAttribute(function, limit, MAX_SHARED_BYTES as i32)?;
        Ok(Function(function))
    }
}
