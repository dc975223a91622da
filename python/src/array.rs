//! Memory that a Python object owns.

use std::slice;

use dlpk::sys::DLDeviceType::{kDLCPU, kDLCUDA, kDLCUDAHost, kDLCUDAManaged};
use dlpk::sys::{DLManagedTensor, DLManagedTensorVersioned, DLPACK_MAJOR_VERSION, DLTensor};
use pyo3::exceptions::PyBufferError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use warpfold::{DType, Layout, TensorView};

use crate::dtype;
use crate::error::exception;

/// A borrowed array, which keeps its owner alive.
#[pyclass(frozen, module = "warpfold._native")]
pub struct Array {
    _owner: Py<PyAny>,
    /// The address of the lowest element.
    pub start: usize,
    pub dtype: DType,
    pub layout: Layout,
    /// The GPU that holds it, or `None` for host memory.
    pub gpu: Option<u32>,
}

#[pymethods]
impl Array {
    /// Borrows what a DLPack capsule describes. The capsule is held and not consumed, so its own
    /// destructor releases the memory.
    #[new]
    pub fn from_capsule(capsule: &Bound<PyCapsule>) -> PyResult<Self> {
        let tensor = tensor_in(capsule)?;
        // SAFETY: the capsule keeps the tensor valid. Enums are read as integers, because a newer
        // producer may use values that they lack.
        unsafe {
            let gpu = match (&raw const (*tensor).device.device_type).cast::<u32>().read() {
                kind if kind == kDLCPU as u32 || kind == kDLCUDAHost as u32 => None,
                kind if kind == kDLCUDA as u32 || kind == kDLCUDAManaged as u32 => {
                    Some((*tensor).device.device_id as u32)
                }
                kind => {
                    return Err(PyBufferError::new_err(format!(
                        "warpfold runs on CPU and CUDA memory, not on DLPack device type {kind}"
                    )));
                }
            };
            let code = (&raw const (*tensor).dtype.code).cast::<u8>().read();
            let dtype = dtype::from_dlpack(code, (*tensor).dtype.bits, (*tensor).dtype.lanes)?;
            let DLTensor { data, byte_offset, ndim, shape, strides, .. } = *tensor;
            let list = |values: *mut i64| {
                (!values.is_null()).then(|| slice::from_raw_parts(values, ndim as usize).iter())
            };
            let shape: Vec<_> = list(shape).into_iter().flatten().map(|&n| n as usize).collect();
            // CuPy 14.2 divides a negative byte stride as unsigned. Going through bytes again
            // restores it, and leaves every stride that could be real as it is.
            let size = dtype.size() as isize;
            let stride = |&n: &i64| (n as isize).wrapping_mul(size) / size;
            let strides = list(strides).map(|strides| strides.map(stride).collect());
            let first = data.expose_provenance().wrapping_add(byte_offset as usize);
            Self::new(capsule, first, dtype, &shape, strides, gpu)
        }
    }

    /// Borrows a NumPy array of native byte order, whose strides are whole elements. NumPy's own
    /// DLPack export refuses bfloat16 and the 8-bit floats.
    #[staticmethod]
    fn from_numpy(array: &Bound<PyAny>, dtype: &str) -> PyResult<Self> {
        let (py, dtype) = (array.py(), dtype::from_name(dtype)?);
        let interface = array.getattr(intern!(py, "__array_interface__"))?;
        let (first, _read_only): (usize, bool) =
            interface.get_item(intern!(py, "data"))?.extract()?;
        let shape: Vec<usize> = interface.get_item(intern!(py, "shape"))?.extract()?;
        let bytes: Option<Vec<isize>> = interface.get_item(intern!(py, "strides"))?.extract()?;
        let strides = bytes.map(|bytes| bytes.iter().map(|n| n / dtype.size() as isize).collect());
        Self::new(array, first, dtype, &shape, strides, None)
    }

    /// Whether every element is among the `bytes` bytes at `address`.
    fn lies_within(&self, address: usize, bytes: usize) -> bool {
        if self.layout.is_empty() {
            return true;
        }
        let axes = self.layout.shape().iter().zip(self.layout.strides());
        let last: usize = axes.map(|(extent, stride)| (extent - 1) * stride.unsigned_abs()).sum();
        let room = self.start.checked_sub(address).and_then(|before| bytes.checked_sub(before));
        room.is_some_and(|room| last < room / self.dtype.size())
    }
}

impl Array {
    /// `first` is the address of element `[0, 0, ...]`. No strides means C order.
    fn new(
        owner: &Bound<PyAny>,
        first: usize,
        dtype: DType,
        shape: &[usize],
        strides: Option<Vec<isize>>,
        gpu: Option<u32>,
    ) -> PyResult<Self> {
        let layout = match strides {
            Some(strides) if !shape.contains(&0) => {
                let before = shape.iter().zip(&strides).map(|(extent, &stride)| {
                    (extent - 1).saturating_mul(stride.min(0).unsigned_abs())
                });
                Layout::new(shape, &strides, before.fold(0, usize::saturating_add))
            }
            _ => Layout::c_order(shape),
        };
        let layout = layout.map_err(exception)?;
        if first == 0 && !layout.is_empty() {
            return Err(PyBufferError::new_err("the array has a shape, but no memory of its own"));
        }
        let start = first.wrapping_sub(layout.offset() * dtype.size());
        Ok(Self { _owner: owner.clone().unbind(), start, dtype, layout, gpu })
    }

    /// The array, if it is in host memory.
    pub fn view(&self) -> PyResult<TensorView<'_>> {
        if let Some(gpu) = self.gpu {
            return Err(PyBufferError::new_err(format!("the array is on GPU {gpu}, not the CPU")));
        }
        let start = std::ptr::with_exposed_provenance(self.start);
        // SAFETY: the owner keeps the memory. As with NumPy's own functions, the caller must not
        // write to it from another thread meanwhile.
        Ok(unsafe { TensorView::from_raw_parts(start, self.dtype, self.layout.clone()) })
    }
}

fn tensor_in(capsule: &Bound<PyCapsule>) -> PyResult<*const DLTensor> {
    if capsule.is_valid_checked(Some(c"dltensor")) {
        let managed = capsule.pointer_checked(Some(c"dltensor"))?.cast::<DLManagedTensor>();
        // SAFETY: the name says what the capsule holds.
        return Ok(unsafe { &raw const (*managed.as_ptr()).dl_tensor });
    }
    let managed = capsule.pointer_checked(Some(c"dltensor_versioned"))?;
    let managed = managed.cast::<DLManagedTensorVersioned>().as_ptr();
    // SAFETY: as above. Every version starts with its number, and only then is the rest used.
    unsafe {
        match (*managed).version.major {
            DLPACK_MAJOR_VERSION => Ok(&raw const (*managed).dl_tensor),
            major => Err(PyBufferError::new_err(format!("DLPack {major} is not supported"))),
        }
    }
}
