//! A request from Python, and the ways to run it.

use numpy::PyUntypedArrayMethods;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyString, PyTuple};
use warpfold::gpu::cust::sys::CUstream;
use warpfold::gpu::{Allocation, Gpu};
use warpfold::{DType, Layout, Op};

use crate::array::Array;
use crate::companion::second_named;
use crate::error::exception;
use crate::input::Input;
use crate::owned::{Memory, Owned};
use crate::ranks::{self, Ranks};
use crate::{cpu, dtype, ndarray};

/// A shape, the name of an element type, and strides in elements.
pub type Description<'py> = (Bound<'py, PyTuple>, Bound<'py, PyString>, Bound<'py, PyTuple>);

/// The handle that CUDA and DLPack give to the legacy default stream.
const LEGACY_STREAM: usize = 1;

#[pyclass(frozen, module = "warpfold._native")]
pub struct Reduction(pub warpfold::Reduction);

#[pymethods]
impl Reduction {
    #[new]
    #[pyo3(signature = (op, skip_nan, axis, keepdims, dtype, ddof, last_index, ranks = None))]
    #[expect(clippy::too_many_arguments, reason = "they are the fields of a `Request`")]
    fn new(
        op: &str,
        skip_nan: bool,
        axis: Option<&Bound<PyAny>>,
        keepdims: &Bound<PyAny>,
        dtype: Option<&str>,
        ddof: f64,
        last_index: &Bound<PyAny>,
        ranks: Option<Ranks>,
    ) -> PyResult<Self> {
        let axes = axis.map(|axis| {
            // Asking an integer for its length would cost an exception.
            if axis.is_instance_of::<PyInt>() || axis.len().is_err() {
                Ok(vec![axis.extract()?])
            } else {
                axis.try_iter()?.map(|axis| axis?.extract()).collect::<PyResult<_>>()
            }
        });
        let reduction = ranks::named(op, ranks).map_err(PyValueError::new_err)?;
        let mut reduction = reduction.skip_nan(skip_nan).ddof(ddof);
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

    /// As `result_dtype`, with a second input of this `role` and type.
    fn paired_dtype<'py>(
        &self,
        py: Python<'py>,
        input: &str,
        role: &str,
        second: &str,
    ) -> PyResult<Bound<'py, PyString>> {
        let role =
            second_named(role).ok_or_else(|| PyValueError::new_err(format!("no role {role}")))?;
        let result =
            self.0.paired_dtype(dtype::from_name(input)?, role.with(dtype::from_name(second)?));
        Ok(dtype::name(py, result.map_err(exception)?))
    }

    /// The type of the result for a list of arrays of these `types`.
    fn list_dtype<'py>(
        &self,
        py: Python<'py>,
        types: Vec<String>,
    ) -> PyResult<Bound<'py, PyString>> {
        let types = types.iter().map(|name| dtype::from_name(name));
        let types: Vec<_> = types.collect::<PyResult<_>>()?;
        Ok(dtype::name(py, self.0.list_dtype(types).map_err(exception)?))
    }

    /// The shape, type and strides of the result for `input`. Here and below, that is an [`Input`].
    fn describe<'py>(&self, input: &Bound<'py, PyAny>) -> PyResult<Description<'py>> {
        let (dtype, shape) = Input::of(input)?.result(&self.0).map_err(exception)?;
        describe(input.py(), dtype, &shape)
    }

    /// Reduces host memory into a new NumPy array, or a scalar at rank 0.
    fn run_to_numpy<'py>(&self, input: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, input) = (input.py(), Input::of(input)?);
        let (dtype, shape) = input.result(&self.0).map_err(exception)?;
        let result = ndarray::empty(&shape, dtype::to_numpy(py, dtype)?)?;
        // SAFETY: the array is new, dense, and of that size.
        let bytes =
            unsafe { cpu::bytes_at(ndarray::address(&result), result.len() * dtype.size()) };
        input.run_on_cpu(py, &self.0, bytes)?;
        ndarray::scalar_at_rank_zero(result)
    }

    /// Reduces `input` into a new, dense array on the same device, given as for `Array`. On a
    /// GPU it only enqueues, and the caller keeps every array until `stream` has got that far.
    fn run_into(&self, input: &Bound<PyAny>, output: &Bound<PyAny>, stream: usize) -> PyResult<()> {
        let (py, input) = (input.py(), Input::of(input)?);
        let (dtype, shape) = input.result(&self.0).map_err(exception)?;
        let output = Array::for_result(output, input.gpu(), dtype, &shape)?;
        if let Some(ordinal) = input.gpu() {
            // SAFETY: the output has the result's size, and the caller vouches for the rest.
            let launch = || unsafe {
                input.launch(&Gpu::new(ordinal)?, &self.0, output.start as u64, stream)
            };
            return py.detach(launch).map_err(exception);
        }
        // SAFETY: the output has the result's size, and nothing else has seen it yet.
        let bytes = unsafe { cpu::bytes_at(output.start, output.layout.len() * dtype.size()) };
        input.run_on_cpu(py, &self.0, bytes)
    }

    /// Reduces `input` into new memory on its device, and waits. A GPU uses the legacy stream.
    fn run_and_wait(&self, input: &Bound<PyAny>) -> PyResult<Owned> {
        let (py, input) = (input.py(), Input::of(input)?);
        let (dtype, shape) = input.result(&self.0).map_err(exception)?;
        let layout = Layout::c_order(&shape).map_err(exception)?;
        let bytes = layout.len().saturating_mul(dtype.size());
        let memory = match input.gpu() {
            Some(ordinal) => {
                py.detach(|| self.wait_on_gpu(ordinal, input, bytes)).map_err(exception)?
            }
            None => {
                let memory = Memory::on_host(bytes).map_err(exception)?;
                // SAFETY: the memory is new, and of that size.
                let result = unsafe { cpu::bytes_at(memory.address() as usize, bytes) };
                input.run_on_cpu(py, &self.0, result)?;
                memory
            }
        };
        Ok(Owned::new(memory, dtype, layout))
    }
}

impl Reduction {
    fn wait_on_gpu(&self, ordinal: u32, input: Input, bytes: usize) -> warpfold::Result<Memory> {
        let gpu = Gpu::new(ordinal)?;
        let output = Allocation::new(&gpu, bytes)?;
        // SAFETY: the output has the result's size, and every array outlives the wait.
        unsafe {
            input.launch(&gpu, &self.0, output.address(), LEGACY_STREAM)?;
            gpu.wait_raw(LEGACY_STREAM as CUstream)?;
        }
        Ok(Memory::Gpu(output))
    }
}

/// Describes a dense array.
pub fn describe<'py>(py: Python<'py>, dtype: DType, shape: &[usize]) -> PyResult<Description<'py>> {
    let layout = Layout::c_order(shape).map_err(exception)?;
    Ok((PyTuple::new(py, shape)?, dtype::name(py, dtype), PyTuple::new(py, layout.strides())?))
}
