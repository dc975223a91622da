//! Memory that a Python object owns.

use std::mem::MaybeUninit;
use std::slice;

use dlpk::sys::DLDeviceType::{kDLCPU, kDLCUDA, kDLCUDAHost, kDLCUDAManaged};
use dlpk::sys::DLTensor;
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyBufferError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use smallvec::SmallVec;
use warpfold::gpu::RawTensor;
use warpfold::{DType, Layout, Op, Reduction, TensorView};

use crate::error::exception;
use crate::{cpu, dlpack, dtype, ndarray};

/// A value for each axis, with no allocation at the usual ranks.
pub type PerAxis<T> = SmallVec<[T; 6]>;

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
    /// Borrows what a DLPack capsule describes, or an array whose class has DLPack's C exchange API.
    /// A capsule is held and not consumed, so its own destructor releases the memory.
    #[new]
    pub fn from_dlpack(source: &Bound<PyAny>) -> PyResult<Self> {
        let mut room = MaybeUninit::uninit();
        let tensor = match source.cast::<PyCapsule>() {
            Ok(capsule) => dlpack::tensor_in(capsule)?,
            Err(_) => dlpack::exchange(source, &mut room)?,
        };
        // SAFETY: the source keeps the tensor valid. Enums are read as integers, because a newer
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
            let shape: PerAxis<_> =
                list(shape).into_iter().flatten().map(|&n| n as usize).collect();
            // CuPy 14.2 divides a negative byte stride as unsigned. Going through bytes again
            // restores it, and leaves every stride that could be real as it is.
            let size = dtype.size() as isize;
            let stride = |&n: &i64| (n as isize).wrapping_mul(size) / size;
            let strides = list(strides).map(|strides| strides.map(stride).collect());
            let first = data.expose_provenance().wrapping_add(byte_offset as usize);
            Self::new(source, first, dtype, &shape, strides, gpu)
        }
    }

    /// Borrows a `numpy.ndarray`. It gives `None` for any other class, and for what a layout cannot
    /// describe: swapped bytes, and strides that are not whole elements, as in a field of records.
    #[staticmethod]
    fn from_numpy(array: &Bound<PyAny>) -> PyResult<Option<Self>> {
        let Ok(array) = array.cast_exact::<PyUntypedArray>() else { return Ok(None) };
        let descriptor = array.dtype();
        let dtype = dtype::from_numpy(&descriptor)?;
        let size = dtype.size() as isize;
        if descriptor.is_native_byteorder() == Some(false)
            || array.strides().iter().any(|bytes| bytes % size != 0)
        {
            return Ok(None);
        }
        let strides = array.strides().iter().map(|bytes| bytes / size).collect();
        Self::new(array, ndarray::address(array), dtype, array.shape(), Some(strides), None)
            .map(Some)
    }

    /// Whether every element is among the `bytes` bytes at `address`.
    pub fn lies_within(&self, address: usize, bytes: usize) -> bool {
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
        strides: Option<PerAxis<isize>>,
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

    /// Borrows the new, dense array that is to receive a result on `gpu` of this type and shape.
    pub fn for_result(
        output: &Bound<PyAny>,
        gpu: Option<u32>,
        dtype: DType,
        shape: &[usize],
    ) -> PyResult<Self> {
        let output = Self::from_dlpack(output)?;
        if (output.gpu, output.dtype, output.layout.shape()) != (gpu, dtype, shape) {
            return Err(PyValueError::new_err("the output does not suit the result"));
        }
        Ok(output)
    }

    /// Another borrow of the same memory.
    pub fn share(&self, py: Python) -> Self {
        Self { _owner: self._owner.clone_ref(py), layout: self.layout.clone(), ..*self }
    }

    pub fn raw(&self) -> RawTensor<'_> {
        (self.start as u64, self.dtype, &self.layout)
    }

    /// Whether it is of bools in host memory, and some byte is neither 0 nor 1.
    pub fn has_stray_bools(&self, py: Python) -> PyResult<bool> {
        if self.dtype != DType::Bool || self.layout.is_empty() {
            return Ok(false);
        }
        let (bytes, mut greatest) = (Self { dtype: DType::U8, ..self.share(py) }, [0]);
        let (view, max) = (bytes.view()?, Reduction::new(Op::Max));
        cpu::run(py, self.layout.len(), |cpu| cpu.reduce_into_bytes(view, &max, &mut greatest))?;
        Ok(greatest[0] > 1)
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
