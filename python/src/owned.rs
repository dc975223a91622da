//! Results in warpfold's own memory, for libraries whose arrays cannot be written to.

use std::ffi::{CStr, c_void};
use std::ptr::{self, NonNull};
use std::sync::Arc;

use dlpk::sys::{DLDevice, DLDeviceType, DLManagedTensor, DLTensor};
use pyo3::exceptions::PyIndexError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use warpfold::gpu::Allocation;
use warpfold::{DType, Error, Layout};

use crate::dtype;
use crate::error::exception;

const UNUSED: &CStr = c"dltensor";
/// What DLPack asks for. JAX copies memory that is not aligned.
const ALIGNMENT: usize = 256;

pub enum Memory {
    /// An allocation, and the aligned address within it that the result starts at.
    Host {
        _bytes: Vec<u8>,
        address: u64,
    },
    Gpu(Allocation),
}

impl Memory {
    pub fn on_host(bytes: usize) -> warpfold::Result<Self> {
        let mut padded =
            bytemuck::allocation::try_zeroed_vec::<u8>(bytes.saturating_add(ALIGNMENT))
                .or(Err(Error::OutOfMemory { bytes }))?;
        let address = padded.as_mut_ptr().expose_provenance().next_multiple_of(ALIGNMENT) as u64;
        Ok(Self::Host { _bytes: padded, address })
    }

    pub fn address(&self) -> u64 {
        match self {
            Self::Host { address, .. } => *address,
            Self::Gpu(memory) => memory.address(),
        }
    }
}

/// A finished result, or one field of one, which consumers share through DLPack.
#[pyclass(frozen, module = "warpfold._native")]
pub struct Owned {
    memory: Arc<Memory>,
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
    memory: Arc<Memory>,
}

impl Owned {
    pub fn new(memory: Memory, dtype: DType, layout: Layout) -> Self {
        let (device_type, device_id) = match &memory {
            Memory::Host { .. } => (DLDeviceType::kDLCPU, 0),
            Memory::Gpu(memory) => (DLDeviceType::kDLCUDA, memory.gpu().ordinal() as i32),
        };
        let device = DLDevice { device_type, device_id };
        Self { memory: Arc::new(memory), device, dtype, layout }
    }
}

#[pymethods]
impl Owned {
    /// What `result[..., index]` is for an array.
    fn field(&self, index: usize) -> PyResult<Self> {
        let (shape, strides) = (self.layout.shape(), self.layout.strides());
        if shape.last().is_none_or(|&fields| index >= fields) {
            return Err(PyIndexError::new_err(format!("the result has no field {index}")));
        }
        let last = shape.len() - 1;
        let offset = self.layout.offset() + index * strides[last].unsigned_abs();
        let layout = Layout::new(&shape[..last], &strides[..last], offset).map_err(exception)?;
        Ok(Self { memory: self.memory.clone(), layout, ..*self })
    }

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
        let memory = self.memory.clone();
        let first = memory.address() as usize + self.layout.offset() * self.dtype.size();
        let mut shape: Vec<_> = self.layout.shape().iter().map(|&n| n as i64).collect();
        let mut strides: Vec<_> = self.layout.strides().iter().map(|&n| n as i64).collect();
        let dl_tensor = DLTensor {
            data: ptr::with_exposed_provenance_mut(first),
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
