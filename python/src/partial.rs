//! What a reduction has learned from one part of an array.

use std::ptr;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use warpfold::{Error, GroupPartial};

use crate::companion::Role;
use crate::error::exception;
use crate::input::Input;
use crate::reduction::Reduction;
use crate::{cpu, dtype, ndarray};

#[expect(clippy::large_enum_variant, reason = "each is alone in a Python object")]
enum State {
    Whole(warpfold::Partial),
    Grouped(GroupPartial),
}

/// The two kinds of state have the same methods.
macro_rules! either {
    ($partial:expr, $state:ident => $body:expr) => {
        match &$partial.0 {
            State::Whole($state) => $body,
            State::Grouped($state) => $body,
        }
    };
}

/// It never changes, so Dask may use one twice, and on any thread.
#[pyclass(frozen, module = "warpfold._native")]
pub struct Partial(State);

#[pymethods]
impl Partial {
    /// Reads what pickling wrote.
    #[new]
    fn new(py: Python, is_grouped: bool, bytes: &[u8]) -> PyResult<Self> {
        let read = || match is_grouped {
            false => warpfold::Partial::from_bytes(bytes).map(State::Whole),
            true => GroupPartial::from_bytes(bytes).map(State::Grouped),
        };
        py.detach(read).map(Self).map_err(exception)
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<(bool, Bound<'py, PyBytes>)> {
        let bytes = py.detach(|| either!(self, state => state.to_bytes()));
        // `PyBytes::new` would panic where this raises `MemoryError`.
        let fill = |room: &mut [u8]| {
            room.copy_from_slice(&bytes);
            Ok(())
        };
        Ok((matches!(self.0, State::Grouped(_)), PyBytes::new_with(py, bytes.len(), fill)?))
    }

    fn __sizeof__(&self) -> usize {
        size_of::<Self>() + either!(self, state => state.size())
    }

    fn __repr__(&self) -> String {
        match &self.0 {
            State::Whole(state) => format!("{state:?}"),
            State::Grouped(_) => "Partial of groups".into(),
        }
    }

    /// For `chunk`, an [`Input`] that starts at `origin` in an array of shape `whole`. With groups,
    /// these tell only of their axis.
    #[staticmethod]
    fn of(
        reduction: &Reduction,
        chunk: &Bound<PyAny>,
        origin: Vec<usize>,
        whole: Vec<usize>,
    ) -> PyResult<Self> {
        let (py, reduction) = (chunk.py(), &reduction.0);
        let joined = match Input::of(chunk)? {
            Input::Array(array) => {
                let view = array.view()?;
                let state =
                    cpu::in_pool(py, |cpu| cpu.partial_at(view, reduction, &origin, &whole));
                return state.map(State::Whole).map(Self);
            }
            Input::Joined(joined) => joined,
            Input::List(_) => return Err(PyTypeError::new_err("a list has no partial")),
        };
        let ([view, companion], reduction) = (joined.views()?, joined.complete(reduction));
        let state = match (joined.role, &origin[..], &whole[..]) {
            (Role::Second(second), origin, whole) => cpu::in_pool(py, |cpu| {
                cpu.partial_of_pairs(&view, &second.with(companion), &reduction, (origin, whole))
            })
            .map(State::Whole),
            (Role::Cut(cut), &[origin], &[rows]) => cpu::in_pool(py, |cpu| {
                cpu.group_partial(view, cut.groups(companion), &reduction, origin, rows)
            })
            .map(State::Grouped),
            (Role::Cut(_), ..) => Err(PyTypeError::new_err("groups are placed along one axis")),
        };
        state.map(Self)
    }

    /// One that stands for this and all the `others`.
    fn merge(&self, py: Python, others: Vec<Py<Self>>) -> PyResult<Self> {
        let (mut whole, mut grouped) = (Vec::new(), Vec::new());
        for other in &others {
            match &other.get().0 {
                State::Whole(state) => whole.push(state),
                State::Grouped(state) => grouped.push(state),
            }
        }
        let merge = |_: &_| match &self.0 {
            State::Whole(state) if grouped.is_empty() => state.merged(&whole).map(State::Whole),
            State::Grouped(state) if whole.is_empty() => state.merged(&grouped).map(State::Grouped),
            _ => Err(Error::PartialMismatch { problem: "only some are of groups".into() }),
        };
        cpu::in_pool(py, merge).map(Self)
    }

    /// The result as a new NumPy array, or a scalar at rank 0.
    fn finish<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let result = cpu::in_pool(py, |_| either!(self, state => state.finish()))?;
        let array = ndarray::empty(result.shape(), dtype::to_numpy(py, result.dtype())?)?;
        let start = ptr::with_exposed_provenance_mut(ndarray::address(&array));
        // SAFETY: the array is new, dense, and of the result's size.
        unsafe { result.bytes().as_ptr().copy_to_nonoverlapping(start, result.bytes().len()) };
        ndarray::scalar_at_rank_zero(array)
    }
}
