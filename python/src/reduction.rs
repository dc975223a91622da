//! A request from Python, and the ways to run it.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyCapsule, PyList, PyTuple};
use warpfold::gpu::Gpu;
use warpfold::gpu::cust::sys::{self, CUstream};
use warpfold::{DType, Layout, Op, Partial};

use crate::array::Array;
use crate::error::exception;
use crate::gpu::{self, Current, LEGACY_STREAM};
use crate::owned::{Memory, Owned};
use crate::{cpu, dtype};

/// A shape, and the name of an element type.
type Description = (Vec<usize>, &'static str);

/// The library's `Reduction`, in a form that can be a key.
#[pyclass(frozen, module = "warpfold._native")]
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Reduction {
    op: Op,
    skip_nan: bool,
    axes: Option<Vec<isize>>,
    keepdims: bool,
    dtype: Option<DType>,
    ddof_bits: u64,
    last_index: bool,
}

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
            if axis.is_instance_of::<PyTuple>() || axis.is_instance_of::<PyList>() {
                axis.extract()
            } else {
                Ok(vec![axis.extract()?])
            }
        });
        Ok(Self {
            op: Op::from_name(op).ok_or_else(|| PyValueError::new_err(format!("no op {op}")))?,
            skip_nan,
            axes: axes.transpose()?,
            keepdims: keepdims.is_truthy()?,
            dtype: dtype.map(dtype::from_name).transpose()?,
            ddof_bits: ddof.to_bits(),
            last_index: last_index.is_truthy()?,
        })
    }

    /// The shape and type of the result for `input`.
    fn describe(&self, input: &Array) -> PyResult<Description> {
        let (dtype, shape) = self.result(input).map_err(exception)?;
        Ok((shape, dtype::name(dtype)))
    }

    /// Reduces `input` into a new, dense array on the same device, given as a DLPack capsule. On a
    /// GPU it only enqueues, and the caller keeps both arrays until `stream` has got that far.
    fn run_into(&self, input: &Array, output: &Bound<PyCapsule>, stream: usize) -> PyResult<()> {
        let (py, output) = (output.py(), Array::from_capsule(output)?);
        let (dtype, shape) = self.result(input).map_err(exception)?;
        if (output.gpu, output.dtype, output.layout.shape()) != (input.gpu, dtype, &shape[..]) {
            return Err(PyValueError::new_err("the output does not suit the result"));
        }
        if let Some(ordinal) = input.gpu {
            // SAFETY: the output has the result's size, and the caller vouches for the rest.
            let launch = || unsafe {
                gpu::launch(&Gpu::new(ordinal)?, self, input, output.start as u64, stream)
            };
            return py.detach(launch).map_err(exception);
        }
        let view = input.view()?;
        cpu::run(py, |cpu| {
            let result = cpu.reduce(view, &self.request())?;
            let to = std::ptr::with_exposed_provenance_mut::<u8>(output.start);
            // SAFETY: the output has the result's size, and nothing else has seen it yet.
            unsafe { to.copy_from_nonoverlapping(result.bytes().as_ptr(), result.bytes().len()) };
            Ok(())
        })
    }

    /// Reduces host memory, and returns the result's bytes.
    fn run_to_bytes<'py>(
        &self,
        py: Python<'py>,
        input: &Array,
    ) -> PyResult<Bound<'py, PyByteArray>> {
        let view = input.view()?;
        byte_array(py, cpu::run(py, |cpu| cpu.reduce(view, &self.request()))?.bytes())
    }

    /// Reduces `input` into new memory on its device, and waits. A GPU uses the legacy stream.
    fn run_and_wait(&self, py: Python, input: &Array) -> PyResult<Owned> {
        let (dtype, shape) = self.result(input).map_err(exception)?;
        let layout = Layout::c_order(&shape).map_err(exception)?;
        let memory = match input.gpu {
            Some(ordinal) => py
                .detach(|| self.wait_on_gpu(ordinal, input, layout.len() * dtype.size()))
                .map_err(exception)?,
            None => {
                let view = input.view()?;
                cpu::run(py, |cpu| Ok(Memory::on_host(cpu.reduce(view, &self.request())?.bytes())))?
            }
        };
        Ok(Owned::new(memory, dtype, layout))
    }

    /// The mergeable state of `chunk`, which starts at `origin` in an array of shape `whole`.
    fn partial<'py>(
        &self,
        py: Python<'py>,
        chunk: &Array,
        origin: Vec<usize>,
        whole: Vec<usize>,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let view = chunk.view()?;
        let partial = cpu::run(py, |cpu| {
            Ok(cpu.partial_at(view, &self.request(), &origin, &whole)?.to_bytes())
        })?;
        Ok(PyBytes::new(py, &partial))
    }

    /// One partial that stands for all of `partials`.
    #[staticmethod]
    fn merge<'py>(py: Python<'py>, partials: Vec<Bound<PyBytes>>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &with_merged(py, &partials, |merged| Ok(merged.to_bytes()))?))
    }

    /// The bytes and shape of the result that `partials` stand for.
    #[staticmethod]
    fn finish<'py>(
        py: Python<'py>,
        partials: Vec<Bound<PyBytes>>,
    ) -> PyResult<(Bound<'py, PyByteArray>, Vec<usize>)> {
        let result = with_merged(py, &partials, |merged| merged.finish())?;
        Ok((byte_array(py, result.bytes())?, result.shape().to_vec()))
    }
}

impl Reduction {
    pub fn request(&self) -> warpfold::Reduction {
        let mut request = warpfold::Reduction::new(self.op)
            .skip_nan(self.skip_nan)
            .keepdims(self.keepdims)
            .ddof(f64::from_bits(self.ddof_bits))
            .last_index(self.last_index);
        if let Some(axes) = &self.axes {
            request = request.axes(axes.iter().copied());
        }
        if let Some(dtype) = self.dtype {
            request = request.out_dtype(dtype);
        }
        request
    }

    fn result(&self, input: &Array) -> warpfold::Result<(DType, Vec<usize>)> {
        let request = self.request();
        Ok((request.result_dtype(input.dtype)?, request.result_shape(input.layout.shape())?))
    }

    fn wait_on_gpu(&self, ordinal: u32, input: &Array, bytes: usize) -> warpfold::Result<Memory> {
        let gpu = Gpu::new(ordinal)?;
        let _current = Current::enter(&gpu)?;
        let mut output = Memory::on_gpu(&gpu, bytes)?;
        // SAFETY: the output has the result's size, and both arrays outlive the wait.
        unsafe {
            gpu::launch(&gpu, self, input, output.address(), LEGACY_STREAM)?;
            gpu::check(sys::cuStreamSynchronize(LEGACY_STREAM as CUstream), "run the reduction")?;
        }
        Ok(output)
    }
}

fn with_merged<T: Send>(
    py: Python,
    partials: &[Bound<PyBytes>],
    then: impl FnOnce(Partial) -> warpfold::Result<T> + Send,
) -> PyResult<T> {
    let partials: Vec<_> = partials.iter().map(|partial| partial.as_bytes()).collect();
    let (first, rest) =
        partials.split_first().ok_or_else(|| PyValueError::new_err("there are no partials"))?;
    cpu::run(py, |_| {
        let mut merged = Partial::from_bytes(first)?;
        for partial in rest {
            merged.merge(&Partial::from_bytes(partial)?)?;
        }
        then(merged)
    })
}

/// As `PyByteArray::new`, but it raises `MemoryError` where that panics.
fn byte_array<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyByteArray>> {
    PyByteArray::new_with(py, bytes.len(), |array| {
        array.copy_from_slice(bytes);
        Ok(())
    })
}
