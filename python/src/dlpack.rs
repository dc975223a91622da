//! The two ways in which a DLPack producer describes an array.

use std::mem::MaybeUninit;

use dlpk::sys::{
    DLManagedTensor, DLManagedTensorVersioned, DLPACK_MAJOR_VERSION, DLPackExchangeAPI,
    DLPackVersion, DLTensor,
};
use pyo3::exceptions::PyBufferError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

/// The description in a capsule, which is valid as long as that lives.
pub fn tensor_in(capsule: &Bound<PyCapsule>) -> PyResult<*const DLTensor> {
    if capsule.is_valid_checked(Some(c"dltensor")) {
        let managed = capsule.pointer_checked(Some(c"dltensor"))?.cast::<DLManagedTensor>();
        // SAFETY: the name says what the capsule holds.
        return Ok(unsafe { &raw const (*managed.as_ptr()).dl_tensor });
    }
    let managed = capsule.pointer_checked(Some(c"dltensor_versioned"))?;
    let managed = managed.cast::<DLManagedTensorVersioned>().as_ptr();
    // SAFETY: as above.
    unsafe {
        check_version(managed.cast())?;
        Ok(&raw const (*managed).dl_tensor)
    }
}

/// Has `array`'s class describe it in `room`, through the C exchange API, which allocates nothing.
/// The description is valid until Python code next runs.
pub fn exchange(
    array: &Bound<PyAny>,
    room: &mut MaybeUninit<DLTensor>,
) -> PyResult<*const DLTensor> {
    let py = array.py();
    let api = array.get_type().getattr(intern!(py, "__dlpack_c_exchange_api__"))?;
    let api = api.cast::<PyCapsule>()?.pointer_checked(Some(c"dlpack_exchange_api"))?;
    // SAFETY: the name says what the capsule holds, and the function is that of the array's class.
    unsafe {
        check_version(api.as_ptr().cast())?;
        let describe = api.cast::<DLPackExchangeAPI>().as_ref().dltensor_from_py_object_no_sync;
        let describe =
            describe.ok_or_else(|| PyBufferError::new_err("the class cannot lend an array"))?;
        match describe(array.as_ptr().cast(), room.as_mut_ptr()) {
            0 => Ok(room.as_ptr()),
            _ => Err(PyErr::fetch(py)),
        }
    }
}

/// Every version of a struct starts with its number. The rest may be used only after this.
///
/// # Safety
/// `version` is readable.
unsafe fn check_version(version: *const DLPackVersion) -> PyResult<()> {
    // SAFETY: the caller's contract.
    match unsafe { (*version).major } {
        DLPACK_MAJOR_VERSION => Ok(()),
        major => Err(PyBufferError::new_err(format!("DLPack {major} is not supported"))),
    }
}
