//! A request from Python, and the ways to run it.

use std::{ptr, slice};

use numpy::PyUntypedArrayMethods;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyString, PyTuple};
use warpfold::gpu::cust::sys::CUstream;
use warpfold::gpu::{Allocation, Gpu};
use warpfold::{DType, Layout, Op};

use crate::array::Array;
use crate::error::exception;
use crate::owned::{Memory, Owned};
use crate::{cpu, dtype, ndarray};

/// A shape, the name of an element type, and strides in elements.
type Description<'py> = (Bound<'py, PyTuple>, Bound<'py, PyString>, Bound<'py, PyTuple>);

/// The handle that CUDA and DLPack give to the legacy default stream.
const LEGACY_STREAM: usize = 1;

#[pyclass(frozen, module = "warpfold._native")]
pub struct Reduction(pub warpfold::Reduction);

#[pymethods]
impl Reduction {
    #[new]
    fn new(
        op: &str,
        skip_nan: bool,
        axis: Option<&Bound<PyAny>>,
        keepdims: &Bound<PyAny>,
        dtype: Option<&str>,
        ddof: f64,
        last_index: &Bound<PyAny>,
    ) -> PyResult<Self> {
        let axes = axis.map(|axis| {
            // Asking an integer for its length would cost an exception.
            if axis.is_instance_of::<PyInt>() || axis.len().is_err() {
                Ok(vec![axis.extract()?])
            } else {
                axis.try_iter()?.map(|axis| axis?.extract()).collect::<PyResult<_>>()
            }
        });
        let op = Op::from_name(op).ok_or_else(|| PyValueError::new_err(format!("no op {op}")))?;
        let mut reduction = warpfold::Reduction::new(op).skip_nan(skip_nan).ddof(ddof);
        if let Some(axes) = axes {
            reduction = reduction.axes(axes?);
        }
        if let Some(dtype) = dtype {
            reduction = reduction.out_dtype(dtype::from_name(dtype)?);
        }
        Ok(Self(reduction.keepdims(keepdims.is_truthy()?).last_index(last_index.is_truthy()?)))
    }

    /// The axes that it reduces in an array of rank `rank`, from first to last.
    fn reduced_axes(&self, rank: usize) -> PyResult<Vec<usize>> {
        let reduced = self.0.reduced_axes(rank).map_err(exception)?;
        Ok((0..rank).filter(|&axis| reduced[axis]).collect())
    }

    /// Whether `input` has bools that it would take for numbers above 1. Kernels read a bool as its
    /// byte, and a mask that NumPy made with `view(bool)` may hold any byte.
    fn would_misread(&self, py: Python, input: &Array) -> PyResult<bool> {
        let only_tests_for_zero = matches!(self.0.op(), Op::Any | Op::All | Op::CountNonzero);
        Ok(!only_tests_for_zero && input.has_stray_bools(py)?)
    }

    /// The type of the result for elements of type `input`.
    fn result_dtype<'py>(&self, py: Python<'py>, input: &str) -> PyResult<Bound<'py, PyString>> {
        Ok(dtype::name(py, self.0.result_dtype(dtype::from_name(input)?).map_err(exception)?))
    }

    /// The shape, type and strides of the result for `input`.
    fn describe<'py>(&self, py: Python<'py>, input: &Array) -> PyResult<Description<'py>> {
        let (dtype, shape) = self.result(input).map_err(exception)?;
        let layout = Layout::c_order(&shape).map_err(exception)?;
        Ok((PyTuple::new(py, shape)?, dtype::name(py, dtype), PyTuple::new(py, layout.strides())?))
    }

    /// Reduces host memory into a new NumPy array, or a scalar at rank 0.
    fn run_to_numpy<'py>(&self, py: Python<'py>, input: &Array) -> PyResult<Bound<'py, PyAny>> {
        let (dtype, shape) = self.result(input).map_err(exception)?;
        let result = ndarray::empty(&shape, dtype::to_numpy(py, dtype)?)?;
        let bytes = result.len() * dtype.size();
        // SAFETY: the array is new, dense, and of that size.
        unsafe { self.run_on_cpu(py, input, ndarray::address(&result), bytes) }?;
        ndarray::scalar_at_rank_zero(result)
    }

    /// Reduces `input` into a new, dense array on the same device, given as for `Array`. On a
    /// GPU it only enqueues, and the caller keeps both arrays until `stream` has got that far.
    fn run_into(&self, input: &Array, output: &Bound<PyAny>, stream: usize) -> PyResult<()> {
        let (py, output) = (output.py(), Array::from_dlpack(output)?);
        let (dtype, shape) = self.result(input).map_err(exception)?;
        let offered = (output.gpu, output.dtype, output.layout.shape());
        if offered != (input.gpu, dtype, &shape[..]) {
            return Err(PyValueError::new_err("the output does not suit the result"));
        }
        if let Some(ordinal) = input.gpu {
            // SAFETY: the output has the result's size, and the caller vouches for the rest.
            let launch =
                || unsafe { self.launch(&Gpu::new(ordinal)?, input, output.start as u64, stream) };
            return py.detach(launch).map_err(exception);
        }
        // SAFETY: the output has the result's size, and nothing else has seen it yet.
        unsafe { self.run_on_cpu(py, input, output.start, output.layout.len() * dtype.size()) }
    }

    /// Reduces `input` into new memory on its device, and waits. A GPU uses the legacy stream.
    fn run_and_wait(&self, py: Python, input: &Array) -> PyResult<Owned> {
        let (dtype, shape) = self.result(input).map_err(exception)?;
        let layout = Layout::c_order(&shape).map_err(exception)?;
        let bytes = layout.len().saturating_mul(dtype.size());
        let memory = match input.gpu {
            Some(ordinal) => {
                py.detach(|| self.wait_on_gpu(ordinal, input, bytes)).map_err(exception)?
            }
            None => {
                let memory = Memory::on_host(bytes).map_err(exception)?;
                // SAFETY: the memory is new, and of that size.
                unsafe { self.run_on_cpu(py, input, memory.address() as usize, bytes) }?;
                memory
            }
        };
        Ok(Owned::new(memory, dtype, layout))
    }
}

impl Reduction {
    fn result(&self, input: &Array) -> warpfold::Result<(DType, Vec<usize>)> {
        Ok((self.0.result_dtype(input.dtype)?, self.0.result_shape(input.layout.shape())?))
    }

    /// # Safety
    /// The `bytes` bytes at `address` must be writable, and used by nothing else.
    unsafe fn run_on_cpu(
        &self,
        py: Python,
        input: &Array,
        address: usize,
        bytes: usize,
    ) -> PyResult<()> {
        let result = match bytes {
            // An empty array's address may be null.
            0 => &mut [][..],
            // SAFETY: the caller's contract.
            _ => unsafe {
                slice::from_raw_parts_mut(ptr::with_exposed_provenance_mut(address), bytes)
            },
        };
        cpu::run(py, input, |cpu, view| cpu.reduce_into_bytes(view, &self.0, result))
    }

    /// Call it with the GIL released: it may compile a kernel or wait for a lock.
    ///
    /// # Safety
    /// As [`Gpu::reduce_raw`].
    unsafe fn launch(
        &self,
        gpu: &Gpu,
        input: &Array,
        output: u64,
        stream: usize,
    ) -> warpfold::Result<()> {
        let Array { start, dtype, layout, .. } = input;
        // SAFETY: the caller's contract.
        unsafe {
            gpu.reduce_raw(*start as u64, *dtype, layout, &self.0, output, stream as CUstream)
        }
    }

    fn wait_on_gpu(&self, ordinal: u32, input: &Array, bytes: usize) -> warpfold::Result<Memory> {
        let gpu = Gpu::new(ordinal)?;
        let output = Allocation::new(&gpu, bytes)?;
        // SAFETY: the output has the result's size, and both arrays outlive the wait.
        unsafe {
            self.launch(&gpu, input, output.address(), LEGACY_STREAM)?;
            gpu.wait_raw(LEGACY_STREAM as CUstream)?;
        }
        Ok(Memory::Gpu(output))
    }
}
