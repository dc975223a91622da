//! The embedded PTX, compiled by the driver one entry at a time, on first use.

use std::collections::HashMap;
use std::io::Read;
use std::sync::{Arc, Mutex, PoisonError};

use cust::module::Module;
use cust::sys::{self, CUfunction};

use super::driver::status;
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
pub(super) struct Modules(Mutex<HashMap<&'static str, Arc<Mutex<Option<Function>>>>>);

impl Modules {
    /// The kernel called `name`, in the current context.
    pub fn function(&self, name: &'static str) -> Result<Function> {
        let slot =
            self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(name).or_default().clone();
        let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
        match *slot {
            Some(function) => Ok(function),
            None => Ok(*slot
                .insert(compile(name).map_err(|cause| Error::Compile { kernel: name, cause })?)),
        }
    }
}

fn compile(name: &str) -> Result<Function, String> {
    let mut ptx = String::new();
    let mut reader = brotli_decompressor::Decompressor::new(compressed_ptx(name), 4096);
    reader.read_to_string(&mut ptx).map_err(|error| error.to_string())?;
    let module =
        Box::leak(Box::new(Module::from_ptx(ptx, &[]).map_err(|error| format!("{error:?}"))?));
    let function = module.get_function(name).map_err(|error| format!("{error:?}"))?.to_raw();
    let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    // SAFETY: the function is live, and every supported GPU allows a block this much.
    status(unsafe { sys::cuFuncSetAttribute(function, limit, MAX_SHARED_BYTES as i32) })?;
    Ok(Function(function))
}

fn compressed_ptx(name: &str) -> &'static [u8] {
    macro_rules! embed {
        ($name:expr, $kernel:ident, $fold:ty) => {
            if name == $name {
                return include_bytes!(concat!("../../ptx/", $name, ".ptx.br"));
            }
        };
    }
    warpfold_kernels::for_each_entry!(embed);
    unreachable!("plans name only entries of the table")
}
