//! A list that is shared out among processes.

use pyo3::prelude::*;
use warpfold::DType;
use warpfold::gpu::Gpu;
use warpfold::gpu::cust::sys::CUstream;

use crate::array::Array;
use crate::error::exception;
use crate::input::List;
use crate::reduction::{Description, Reduction, describe};
use crate::{cpu, dtype};

/// It runs on a `List` as a `Reduction` does, but gives the bytes of an exact state.
#[pyclass(frozen, module = "warpfold._native")]
pub struct Shards(warpfold::Shards);

#[pymethods]
impl Shards {
    /// For arrays that have these `types`, in all processes together.
    #[new]
    fn new(reduction: &Reduction, types: Vec<String>) -> PyResult<Self> {
        let types = types.iter().map(|name| dtype::from_name(name));
        let types: Vec<_> = types.collect::<PyResult<_>>()?;
        warpfold::Shards::new(&reduction.0, types).map(Self).map_err(exception)
    }

    fn describe<'py>(&self, py: Python<'py>, _input: &List) -> PyResult<Description<'py>> {
        describe(py, DType::U8, &[self.0.state_size()])
    }

    fn run_into(&self, input: &List, output: &Bound<PyAny>, stream: usize) -> PyResult<()> {
        let (py, size) = (output.py(), self.0.state_size());
        let output = Array::for_result(output, input.gpu(), DType::U8, &[size])?;
        if let Some(ordinal) = input.gpu() {
            let address = output.start as u64;
            // SAFETY: the output has a state's size, and the caller keeps every array until
            // `stream` has got that far.
            let launch = || unsafe {
                Gpu::new(ordinal)?.shard_state_raw(
                    &self.0,
                    &input.raw(),
                    address,
                    stream as CUstream,
                )
            };
            return py.detach(launch).map_err(exception);
        }
        let views = input.views()?;
        let state = cpu::run(py, input.elements(), |cpu| self.0.state(cpu, &views))?;
        // SAFETY: the output has a state's size, and nothing else has seen it yet.
        unsafe { cpu::bytes_at(output.start, size) }.copy_from_slice(&state);
        Ok(())
    }

    /// One state for any number of `states`, side by side.
    fn merge(&self, states: &[u8]) -> PyResult<Vec<u8>> {
        self.0.merged(states).map_err(exception)
    }

    /// The bytes of the result for some `states`, of so many `elements` in all.
    fn finish(&self, states: &[u8], elements: u64) -> PyResult<Vec<u8>> {
        Ok(self.0.finish(states, elements).map_err(exception)?.into_bytes())
    }
}
