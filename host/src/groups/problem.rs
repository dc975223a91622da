//! A request for groups, in the form that every device takes. A row is one coordinate of the reduced
//! axis, and a column is one coordinate of all the others.

use warpfold_kernels::index::Offset;

use super::index::{check_offsets, groups_named_by};
use super::{Fill, Groups, Index};
use crate::problem::{Placement, Problem};
use crate::{DType, Error, Layout, Reduction, Result, Tensor, TensorView};

/// The most groups: a kernel numbers them in 32 bits, and needs two numbers more.
const MAX_GROUPS: usize = u32::MAX as usize - 2;

#[derive(Clone, Debug)]
pub(crate) struct Grouped {
    /// The problem over the whole axis, but that its result, and the steps of its kept axes through
    /// that, are those of the groups.
    pub whole: Problem,
    pub index: Index,
    pub is_by_ids: bool,
    pub groups: u64,
    /// Outputs from one group to the next.
    pub group_step: i64,
    /// Row 0 of the first column: its bytes from the lowest element, and its position.
    pub first_row: Offset,
    pub row_step: Offset,
    /// The bits of an empty group's first field and of its others, unless the fold's own will do.
    pub fill: Option<[u64; 2]>,
}

impl Grouped {
    /// For an index that the host can read, and so check.
    pub fn on_host(
        dtype: DType,
        layout: &Layout,
        groups: &Groups<TensorView>,
        reduction: &Reduction,
    ) -> Result<Self> {
        let (view, mut cut) = (&groups.index, groups.cut);
        let index = Index::new(cut, view.dtype(), view.layout())?;
        if cut.is_by_ids && cut.count.is_none() {
            cut.count = Some(groups_named_by(view)?);
        }
        let problem = Self::new(dtype, layout, Groups { index, cut }, reduction)?;
        if !cut.is_by_ids {
            check_offsets(view, 0, problem.rows())?;
        }
        Ok(problem)
    }

    pub fn new(
        dtype: DType,
        layout: &Layout,
        groups: Groups<Index>,
        reduction: &Reduction,
    ) -> Result<Self> {
        let (shape, origin) = (layout.shape(), &vec![0; layout.shape().len()]);
        Self::placed(dtype, layout, groups, reduction, Placement { origin, whole_shape: shape })
    }

    /// For a part of a tensor. The index is that of the part alone.
    pub fn placed(
        dtype: DType,
        layout: &Layout,
        Groups { index, cut }: Groups<Index>,
        reduction: &Reduction,
        placement: Placement,
    ) -> Result<Self> {
        let axis = reduction.grouped_axis(layout.shape().len())?;
        let (rows, len) = (layout.shape()[axis], index.len());
        let groups = match (cut.is_by_ids, cut.count) {
            (true, _) if len != rows => {
                return Err(
                    cut.refuse(format_args!("number {len}, but axis {axis} has length {rows}"))
                );
            }
            (true, Some(count)) => count,
            (true, None) => {
                return Err(cut.refuse("are on a GPU, so the number of groups must be given"));
            }
            (false, _) if len == 0 => {
                return Err(cut.refuse("are empty, but n segments need n + 1"));
            }
            (false, Some(count)) if count != len - 1 => {
                return Err(cut.refuse(format_args!("bound {} segments, not {count}", len - 1)));
            }
            (false, _) => len - 1,
        };
        if groups > MAX_GROUPS {
            return Err(
                cut.refuse(format_args!("make {groups} groups, and the limit is {MAX_GROUPS}"))
            );
        }
        let result_shape = reduction.grouped_shape(layout.shape(), groups)?;
        Layout::c_order(&result_shape)?;
        let whole = Problem::placed(dtype, layout, reduction, placement, groups as u64)?;

        let stride = if layout.is_empty() || rows == 1 { 0 } else { layout.strides()[axis] };
        let (counts_down, start) =
            (whole.computation.options.last_index.is_on(), placement.origin[axis] as i64);
        let row_step = Offset {
            data: (stride * dtype.size() as isize) as i64,
            index: if counts_down { -1 } else { 1 },
        };
        let first_row = Offset {
            data: -row_step.data.min(0) * (rows as i64 - 1),
            index: if counts_down { whole.whole_count as i64 - 1 - start } else { start },
        };
        Ok(Self {
            fill: Fill::for_empty(reduction.fill, &whole.computation)?,
            whole: Problem { result_shape, ..whole },
            index,
            is_by_ids: cut.is_by_ids,
            groups: groups as u64,
            group_step: layout.shape()[axis + 1..].iter().product::<usize>() as i64,
            first_row,
            row_step,
        })
    }

    /// Makes each output the state of a fold that is never in doubt. An empty group's is the identity.
    pub fn keep_states(&mut self) {
        (self.whole.computation, self.fill) = (self.whole.computation.partial(), None);
    }

    pub fn rows(&self) -> u64 {
        self.whole.count.elements
    }

    pub fn columns(&self) -> u64 {
        self.whole.outputs / self.groups.max(1)
    }

    /// Whether the result is an index along the whole axis. The fold is then told that axis's
    /// length, in place of the group's.
    pub fn counts_axis(&self) -> bool {
        self.whole.computation.operation.gives_an_index
    }

    /// Wraps the finished result. An index of -1 is no error here.
    pub fn tensor(&self, result: Vec<u8>) -> Result<Tensor> {
        Tensor::new(result, self.whole.computation.options.result, self.whole.result_shape.clone())
    }
}

impl Reduction {
    /// The one axis that is cut into groups, in a tensor of rank `rank`.
    pub(crate) fn grouped_axis(&self, rank: usize) -> Result<usize> {
        let is_reduced = self.is_reduced(rank)?;
        let mut axes = (0..rank).filter(|&axis| is_reduced[axis]);
        match (axes.next(), axes.count()) {
            (Some(axis), 0) => Ok(axis),
            (first, others) => Err(Error::BadGroups {
                problem: format!(
                    "groups lie along exactly one axis, not {}: name one of the tensor's {rank}",
                    others + usize::from(first.is_some())
                ),
            }),
        }
    }

    /// The shape of the result for an input of shape `shape` that is cut into so many [`Groups`].
    pub fn grouped_shape(&self, shape: &[usize], groups: usize) -> Result<Vec<usize>> {
        let axis = self.grouped_axis(shape.len())?;
        let mut result = self.clone().keepdims(true).result_shape(shape)?;
        result[axis] = groups;
        Ok(result)
    }
}
