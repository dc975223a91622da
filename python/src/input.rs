//! What a reduction reads: an array, an array that is cut into groups, or a list of arrays.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use warpfold::gpu::Gpu;
use warpfold::gpu::cust::sys::CUstream;
use warpfold::{DType, Groups, Over, Reduction, TensorView};

use crate::array::Array;
use crate::cpu;
use crate::error::exception;
use crate::fill::Fill;

/// An array, and the ids or offsets that cut it into groups.
#[pyclass(frozen, module = "warpfold._native")]
pub struct Grouped {
    values: Py<Array>,
    index: Py<Array>,
    by_ids: bool,
    count: usize,
    fill: Option<Fill>,
}

#[pymethods]
impl Grouped {
    /// Only offsets may go without a `count`.
    #[new]
    fn new(
        values: Py<Array>,
        index: Py<Array>,
        by_ids: bool,
        count: Option<usize>,
        fill: Option<Fill>,
    ) -> PyResult<Self> {
        if values.get().gpu != index.get().gpu {
            let (values, index) = (place(values.get()), place(index.get()));
            return Err(PyValueError::new_err(format!(
                "the array is on {values}, but its index is on {index}"
            )));
        }
        let segments = (!by_ids).then(|| index.get().layout.len().saturating_sub(1));
        let count = count.or(segments).ok_or_else(|| PyValueError::new_err("ids need groups="))?;
        Ok(Self { values, index, by_ids, count, fill })
    }
}

impl Grouped {
    fn groups<I>(&self, index: I) -> Groups<I> {
        if self.by_ids { Groups::ids(index) } else { Groups::offsets(index) }.count(self.count)
    }

    pub fn filled(&self, reduction: &Reduction) -> Reduction {
        Fill::give(self.fill, reduction.clone())
    }

    /// The values and their groups, if they are in host memory.
    pub fn views(&self) -> PyResult<(TensorView<'_>, Groups<TensorView<'_>>)> {
        Ok((self.values.get().view()?, self.groups(self.index.get().view()?)))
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

    pub fn raw(&self) -> Vec<warpfold::gpu::RawTensor<'_>> {
        self.members.iter().map(Array::raw).collect()
    }
}

fn place(array: &Array) -> String {
    array.gpu.map_or("the CPU".into(), |gpu| format!("GPU {gpu}"))
}

#[derive(Clone, Copy)]
pub enum Input<'a> {
    Array(&'a Array),
    Grouped(&'a Grouped),
    List(&'a List),
}

impl<'a> Input<'a> {
    pub fn of(input: &'a Bound<PyAny>) -> PyResult<Self> {
        (input.cast_exact().map(|array| Self::Array(array.get())))
            .or_else(|_| input.cast_exact().map(|grouped| Self::Grouped(grouped.get())))
            .or_else(|_| input.cast_exact().map(|list| Self::List(list.get())))
            .map_err(|_| PyTypeError::new_err("the input must be an Array, a Grouped or a List"))
    }

    /// The GPU that holds it, or `None` for host memory.
    pub fn gpu(self) -> Option<u32> {
        match self {
            Self::Array(array) => array.gpu,
            Self::Grouped(grouped) => grouped.values.get().gpu,
            Self::List(list) => list.gpu(),
        }
    }

    /// The type and shape of the result.
    pub fn result(self, reduction: &Reduction) -> warpfold::Result<(DType, Vec<usize>)> {
        Ok(match self {
            Self::Array(Array { dtype, layout, .. }) => {
                (reduction.result_dtype(*dtype)?, reduction.result_shape(layout.shape())?)
            }
            Self::Grouped(Grouped { values, count, .. }) => {
                let Array { dtype, layout, .. } = values.get();
                (reduction.result_dtype(*dtype)?, reduction.grouped_shape(layout.shape(), *count)?)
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
            Self::Grouped(grouped) => {
                let ((view, groups), reduction) = (grouped.views()?, grouped.filled(reduction));
                let size = view.layout().len().max(grouped.index.get().layout.len());
                cpu::run(py, size.max(result.len()), |cpu| {
                    cpu.reduce_groups_into_bytes(&view, &groups, &reduction, result)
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
                Self::Grouped(grouped) => {
                    let (values, index) = (grouped.values.get().raw(), grouped.index.get().raw());
                    let (groups, reduction) = (grouped.groups(index), grouped.filled(reduction));
                    gpu.reduce_groups_raw(values, groups, &reduction, output, stream)
                }
                Self::List(list) => {
                    gpu.reduce_list_raw(&list.raw(), reduction, list.over, output, stream)
                }
            }
        }
    }
}
