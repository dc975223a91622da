//! Results in warpfold's own memory, for libraries whose arrays cannot be written to.

use std::ffi::{CStr, c_void};
use std::ptr::{self, NonNull};
use std::sync::{Mutex, PoisonError};

use dlpk::sys::{DLDevice, DLDeviceType, DLManagedTensor, DLTensor};
use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use warpfold::gpu::Gpu;
use warpfold::gpu::cust::sys::{self, CUresult};
use warpfold::{DType, Error, Layout};

use crate::dtype;
use crate::gpu::{Current, check};

const UNUSED: &CStr = c"dltensor";

pub enum Memory {
    /// In words, to be aligned for any element.
    Host(Vec<u64>),
    Gpu(Gpu, u64),
}

impl Memory {
    pub fn on_host(bytes: &[u8]) -> Self {
        let mut words = vec![0_u64; bytes.len().div_ceil(8).max(1)];
        // SAFETY: the words have room for the bytes.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), words.as_mut_ptr().cast(), bytes.len()) };
        Self::Host(words)
    }

    /// Uninitialised bytes on `gpu`, which must be current.
    pub fn on_gpu(gpu: &Gpu, bytes: usize) -> warpfold::Result<Self> {
        let mut address = 0;
        // SAFETY: it writes one address through the pointer.
        match unsafe { sys::cuMemAlloc_v2(&mut address, bytes.max(1)) } {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
                Err(Error::OutOfGpuMemory { bytes, free: gpu.memory()?.0 })
            }
            outcome => check(outcome, "allocate memory").map(|()| Self::Gpu(gpu.clone(), address)),
        }
    }

    pub fn address(&mut self) -> u64 {
        match self {
            Self::Host(words) => words.as_mut_ptr().expose_provenance() as u64,
            Self::Gpu(_, address) => *address,
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Self::Gpu(gpu, address) = self {
            let _current = Current::enter(gpu);
            // SAFETY: it is freed once, and the driver waits for work that still uses it.
            unsafe { sys::cuMemFree_v2(*address) };
        }
    }
}

/// A finished result in C order, which one consumer can take through DLPack.
#[pyclass(frozen, module = "warpfold._native")]
pub struct Owned {
    memory: Mutex<Option<Memory>>,
    device: DLDevice,
    dtype: DType,
    layout: Layout,
}

/// What a consumer holds. It starts with the tensor, so one pointer serves for both.
#[repr(C)]
struct Exported {
    tensor: DLManagedTensor,
    shape: Vec<i64>,
    strides: Vec<i64>,
    memory: Memory,
}

impl Owned {
    pub fn new(memory: Memory, dtype: DType, layout: Layout) -> Self {
        let (device_type, device_id) = match &memory {
            Memory::Host(_) => (DLDeviceType::kDLCPU, 0),
            Memory::Gpu(gpu, _) => (DLDeviceType::kDLCUDA, gpu.ordinal() as i32),
        };
        let device = DLDevice { device_type, device_id };
        Self { memory: Mutex::new(Some(memory)), device, dtype, layout }
    }
}

#[pymethods]
impl Owned {
    fn __dlpack_device__(&self) -> (u32, i32) {
        (self.device.device_type as u32, self.device.device_id)
    }

    /// The result is complete, so no stream has to wait; and every consumer reads this version.
    #[pyo3(signature = (**_options))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        _options: Option<&Bound<PyDict>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let memory = self.memory.lock().unwrap_or_else(PoisonError::into_inner).take();
        let mut memory = memory.ok_or_else(|| PyBufferError::new_err("it was already taken"))?;
        let mut shape: Vec<_> = self.layout.shape().iter().map(|&n| n as i64).collect();
        let mut strides: Vec<_> = self.layout.strides().iter().map(|&n| n as i64).collect();
        let dl_tensor = DLTensor {
            data: ptr::with_exposed_provenance_mut(memory.address() as usize),
            device: self.device,
            ndim: shape.len() as i32,
            dtype: dtype::to_dlpack(self.dtype),
            shape: shape.as_mut_ptr(),
            strides: strides.as_mut_ptr(),
            byte_offset: 0,
        };
        let tensor =
            DLManagedTensor { dl_tensor, manager_ctx: ptr::null_mut(), deleter: Some(delete) };
        let exported = Box::leak(Box::new(Exported { tensor, shape, strides, memory }));
        let pointer = NonNull::from(exported).cast::<c_void>();
        // SAFETY: the pointer is valid until `delete`, which either the consumer or the capsule calls.
        unsafe {
            PyCapsule::new_with_pointer_and_destructor(py, pointer, UNUSED, Some(delete_if_unused))
        }
    }
}

/// # Safety
/// `tensor` starts a leaked [`Exported`], which is not used again.
unsafe extern "C" fn delete(tensor: *mut DLManagedTensor) {
    // SAFETY: the caller's contract.
    drop(unsafe { Box::from_raw(tensor.cast::<Exported>()) });
}

/// # Safety
/// `capsule` is one that `__dlpack__` made.
unsafe extern "C" fn delete_if_unused(capsule: *mut ffi::PyObject) {
    // SAFETY: a consumer that takes the tensor renames the capsule.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, UNUSED.as_ptr()) != 0 {
            delete(ffi::PyCapsule_GetPointer(capsule, UNUSED.as_ptr()).cast());
        }
    }
}
