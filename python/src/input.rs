//! What a reduction reads: an array, an array with a companion, or a list of arrays.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use warpfold::gpu::cust::sys::CUstream;
use warpfold::gpu::{Gpu, RawTensor};
use warpfold::{DType, Groups, Over, Reduction, TensorView};

use crate::array::Array;
use crate::companion::Role;
use crate::cpu;
use crate::error::exception;
use crate::fill::Fill;

/// An array and its companion, with the options that only a companion brings.
#[pyclass(frozen, module = "warpfold._native")]
pub struct Joined {
    arrays: [Py<Array>; 2],
    pub role: Role,
    fill: Option<Fill>,
    ord: f64,
}

#[pymethods]
impl Joined {
    #[new]
    #[pyo3(signature = (values, companion, role, fill, *, count = None, ord = 2.0))]
    fn new(
        values: Py<Array>,
        companion: Py<Array>,
        role: &str,
        fill: Option<Fill>,
        count: Option<usize>,
        ord: f64,
    ) -> PyResult<Self> {
        let segments = (role == "offsets").then(|| companion.get().layout.len().saturating_sub(1));
        let role = Role::named(role, count.or(segments)).ok_or_else(|| {
            PyValueError::new_err(format!("{role} is not a role, or needs groups="))
        })?;
        if values.get().gpu != companion.get().gpu {
            let (values, companion) = (place(values.get()), place(companion.get()));
            let name = if matches!(role, Role::Cut(_)) { "index" } else { "second input" };
            return Err(PyValueError::new_err(format!(
                "the array is on {values}, but its {name} is on {companion}"
            )));
        }
        Ok(Self { arrays: [values, companion], role, fill, ord })
    }
}

impl Joined {
    /// `reduction`, with the companion's options.
    pub fn complete(&self, reduction: &Reduction) -> Reduction {
        Fill::give(self.fill, reduction.clone().ord(self.ord))
    }

    /// The arrays, if they are in host memory.
    pub fn views(&self) -> PyResult<[TensorView<'_>; 2]> {
        Ok([self.arrays[0].get().view()?, self.arrays[1].get().view()?])
    }

    fn raw(&self) -> [RawTensor<'_>; 2] {
        self.arrays.each_ref().map(|array| array.get().raw())
    }
}

/// Fails if `offsets`, in host memory, fall or leave an axis of so many `rows`.
#[pyfunction]
pub fn check_offsets(offsets: &Array, rows: usize) -> PyResult<()> {
    Groups::offsets(offsets.view()?).check(rows).map_err(exception)
}

/// Arrays on one device, to be reduced together or `each` alone.
#[pyclass(frozen, module = "warpfold._native")]
pub struct List {
    members: Vec<Array>,
    over: Over,
}

#[pymethods]
impl List {
    /// A member is an `Array`, or what one is made from.
    #[new]
    fn new(members: Vec<Bound<PyAny>>, each: bool) -> PyResult<Self> {
        let borrow = |member: &Bound<PyAny>| match member.cast_exact::<Array>() {
            Ok(array) => Ok(array.get().share(member.py())),
            Err(_) => Array::from_dlpack(member),
        };
        let members: Vec<_> = members.iter().map(borrow).collect::<PyResult<_>>()?;
        if let Some(stray) = members.iter().position(|member| member.gpu != members[0].gpu) {
            let (first, other) = (place(&members[0]), place(&members[stray]));
            return Err(PyValueError::new_err(format!(
                "a list must be on one device, but array 0 is on {first} and array {stray} on {other}"
            )));
        }
        Ok(Self { members, over: if each { Over::Each } else { Over::All } })
    }

    /// As `Array.lies_within`, with an address and a size for each member.
    fn lies_within(&self, addresses: Vec<usize>, bytes: Vec<usize>) -> bool {
        let mut members = self.members.iter().zip(addresses).zip(bytes);
        members.all(|((member, address), bytes)| member.lies_within(address, bytes))
    }
}

impl List {
    pub fn gpu(&self) -> Option<u32> {
        self.members.first().and_then(|member| member.gpu)
    }

    pub fn elements(&self) -> usize {
        self.members.iter().fold(0, |sum, member| sum.saturating_add(member.layout.len()))
    }

    pub fn views(&self) -> PyResult<Vec<TensorView<'_>>> {
        self.members.iter().map(Array::view).collect()
    }

    pub fn raw(&self) -> Vec<RawTensor<'_>> {
        self.members.iter().map(Array::raw).collect()
    }
}

fn place(array: &Array) -> String {
    array.gpu.map_or("the CPU".into(), |gpu| format!("GPU {gpu}"))
}

#[derive(Clone, Copy)]
pub enum Input<'a> {
    Array(&'a Array),
    Joined(&'a Joined),
    List(&'a List),
}

impl<'a> Input<'a> {
    pub fn of(input: &'a Bound<PyAny>) -> PyResult<Self> {
        (input.cast_exact().map(|array| Self::Array(array.get())))
            .or_else(|_| input.cast_exact().map(|joined| Self::Joined(joined.get())))
            .or_else(|_| input.cast_exact().map(|list| Self::List(list.get())))
            .map_err(|_| PyTypeError::new_err("the input must be an Array, a Joined or a List"))
    }

    /// The GPU that holds it, or `None` for host memory.
    pub fn gpu(self) -> Option<u32> {
        match self {
            Self::Array(array) => array.gpu,
            Self::Joined(joined) => joined.arrays[0].get().gpu,
            Self::List(list) => list.gpu(),
        }
    }

    /// The type and shape of the result.
    pub fn result(self, reduction: &Reduction) -> warpfold::Result<(DType, Vec<usize>)> {
        Ok(match self {
            Self::Array(Array { dtype, layout, .. }) => {
                (reduction.result_dtype(*dtype)?, reduction.result_shape(layout.shape())?)
            }
            Self::Joined(joined) => {
                joined.role.result(joined.raw(), &joined.complete(reduction))?
            }
            Self::List(List { members, over }) => (
                reduction.list_dtype(members.iter().map(|member| member.dtype))?,
                if *over == Over::Each { vec![members.len()] } else { Vec::new() },
            ),
        })
    }

    /// `result` has exactly the size of the result.
    pub fn run_on_cpu(self, py: Python, reduction: &Reduction, result: &mut [u8]) -> PyResult<()> {
        match self {
            Self::Array(array) => {
                let view = array.view()?;
                cpu::run(py, array.layout.len(), |cpu| {
                    cpu.reduce_into_bytes(view, reduction, result)
                })
            }
            Self::Joined(joined) => {
                let (views, reduction) = (joined.views()?, joined.complete(reduction));
                cpu::run(py, joined.role.work(&views, result.len()), |cpu| {
                    joined.role.run_on_cpu(cpu, views, &reduction, result)
                })
            }
            Self::List(list) => {
                let views = list.views()?;
                let reduce = |cpu: &warpfold::Device| cpu.reduce_list(&views, reduction, list.over);
                result.copy_from_slice(cpu::run(py, list.elements(), reduce)?.bytes());
                Ok(())
            }
        }
    }

    /// Call it with the GIL released: it may compile a kernel or wait for a lock.
    ///
    /// # Safety
    /// As [`Gpu::reduce_raw`], for each array.
    pub unsafe fn launch(
        self,
        gpu: &Gpu,
        reduction: &Reduction,
        output: u64,
        stream: usize,
    ) -> warpfold::Result<()> {
        let stream = stream as CUstream;
        // SAFETY: the caller's contract.
        unsafe {
            match self {
                Self::Array(Array { start, dtype, layout, .. }) => {
                    gpu.reduce_raw(*start as u64, *dtype, layout, reduction, output, stream)
                }
                Self::Joined(joined) => joined.role.launch(
                    gpu,
                    joined.raw(),
                    &joined.complete(reduction),
                    output,
                    stream,
                ),
                Self::List(list) => {
                    gpu.reduce_list_raw(&list.raw(), reduction, list.over, output, stream)
                }
            }
        }
    }
}
