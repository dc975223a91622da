//! What a reduction has learned from one part of an array.

use std::ptr;

use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::array::Array;
use crate::error::exception;
use crate::reduction::Reduction;
use crate::{cpu, dtype, ndarray};

/// It never changes, so Dask may use one twice, and on any thread.
#[pyclass(frozen, module = "warpfold._native")]
pub struct Partial(warpfold::Partial);

#[pymethods]
impl Partial {
    /// Reads what pickling wrote.
    #[new]
    fn new(py: Python, bytes: &[u8]) -> PyResult<Self> {
        py.detach(|| warpfold::Partial::from_bytes(bytes)).map(Self).map_err(exception)
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyBytes>,)> {
        let bytes = py.detach(|| self.0.to_bytes());
        // `PyBytes::new` would panic where this raises `MemoryError`.
        let fill = |room: &mut [u8]| {
            room.copy_from_slice(&bytes);
            Ok(())
        };
        Ok((PyBytes::new_with(py, bytes.len(), fill)?,))
    }

    fn __sizeof__(&self) -> usize {
        size_of::<Self>() + self.0.size()
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }

    /// For `chunk`, which starts at `origin` in an array of shape `whole`.
    #[staticmethod]
    fn of(
        py: Python,
        reduction: &Reduction,
        chunk: &Array,
        origin: Vec<usize>,
        whole: Vec<usize>,
    ) -> PyResult<Self> {
        let view = chunk.view()?;
        cpu::in_pool(py, |cpu| cpu.partial_at(view, &reduction.0, &origin, &whole)).map(Self)
    }

    /// One that stands for this and all the `others`.
    fn merge(&self, py: Python, others: Vec<Py<Self>>) -> PyResult<Self> {
        let others: Vec<_> = others.iter().map(|other| &other.get().0).collect();
        cpu::in_pool(py, |_| self.0.merged(&others)).map(Self)
    }

    /// The result as a new NumPy array, or a scalar at rank 0.
    fn finish<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let result = cpu::in_pool(py, |_| self.0.finish())?;
        let array = ndarray::empty(result.shape(), dtype::to_numpy(py, result.dtype())?)?;
        let start = ptr::with_exposed_provenance_mut(ndarray::address(&array));
        // SAFETY: the array is new, dense, and of the result's size.
        unsafe { result.bytes().as_ptr().copy_to_nonoverlapping(start, result.bytes().len()) };
        ndarray::scalar_at_rank_zero(array)
    }
}
