//! A request in the normal form that every device takes: no unit axes, no negative strides, axes
//! in memory order, and neighbours merged.

use std::ops::Range;

use warpfold_cpu::in_default_float_mode;
use warpfold_kernels::fold::Count;
use warpfold_kernels::index::{Axis, Offset};

use crate::computation::Computation;
use crate::layout::PerAxis;
use crate::quantiles::Selection;
use crate::{DType, Error, Layout, Reduction, Result, Tensor};

#[derive(Clone, Debug)]
pub(crate) struct Problem {
    pub computation: Computation,
    /// For a median or quantiles, what is found in place of running the computation's fold.
    pub selection: Option<Selection>,
    /// Elements in each output.
    pub count: Count,
    /// Innermost first. Their indices count outputs.
    pub kept: Vec<Axis>,
    /// Innermost first. Their indices count positions, if the fold uses them. Empty if there
    /// are no elements.
    pub reduced: Vec<Axis>,
    /// The output and the position of the element with the lowest address.
    pub first_output: i64,
    pub first_position: i64,
    /// The bytes of the buffer from that element to the end of the highest.
    pub span: Range<usize>,
    pub outputs: u64,
    pub result_shape: Vec<usize>,
    /// Elements of each output in the whole tensor, of which this may be a part.
    pub whole_count: u64,
    /// The first reduced axis of length 0.
    pub empty_axis: Option<usize>,
}

/// Where a part lies in a whole tensor.
#[derive(Clone, Copy)]
pub(crate) struct Placement<'a> {
    pub origin: &'a [usize],
    pub whole_shape: &'a [usize],
}

impl Placement<'_> {
    /// Fails unless a part of this `shape` fits there.
    pub fn check(self, shape: &[usize]) -> Result<()> {
        let Self { origin, whole_shape } = self;
        Layout::c_order(whole_shape)?;
        let is_inside = |axis: usize| origin[axis].saturating_add(shape[axis]) <= whole_shape[axis];
        if origin.len() != shape.len()
            || whole_shape.len() != shape.len()
            || !(0..shape.len()).all(is_inside)
        {
            return Err(Error::OutsideWhole {
                shape: shape.to_vec(),
                origin: origin.to_vec(),
                whole_shape: whole_shape.to_vec(),
            });
        }
        Ok(())
    }
}

impl Problem {
    pub fn new(dtype: DType, layout: &Layout, reduction: &Reduction) -> Result<Self> {
        if reduction.selects() {
            return Self::selecting(dtype, layout, reduction);
        }
        let shape = layout.shape();
        let problem = Self::placed(
            dtype,
            layout,
            reduction,
            Placement { origin: &PerAxis::from_elem(0, shape.len()), whole_shape: shape },
            1,
        )?;
        problem.computation.check_elements(problem.empty_axis)?;
        Ok(problem)
    }

    /// A problem whose outputs are the states of a fold that is never in doubt.
    pub fn partial(
        dtype: DType,
        layout: &Layout,
        reduction: &Reduction,
        placement: Placement,
    ) -> Result<Self> {
        placement.check(layout.shape())?;
        let problem = Self::placed(dtype, layout, reduction, placement, 1)?;
        Ok(Self { computation: problem.computation.partial(), ..problem })
    }

    /// Each reduced axis leaves so many `groups` of outputs in the result: 1, unless it is cut up.
    pub fn placed(
        dtype: DType,
        layout: &Layout,
        reduction: &Reduction,
        placement: Placement,
        groups: u64,
    ) -> Result<Self> {
        let mut problem = Self::as_given(dtype, layout, reduction, placement, groups)?;
        problem.first_output = normalize(&mut problem.kept);
        problem.first_position += normalize(&mut problem.reduced);
        Ok(problem)
    }

    /// As [`placed`](Self::placed), but not in normal form: it has each axis longer than 1, last
    /// first, and starts from element `[0, 0, ...]`.
    pub fn as_given(
        dtype: DType,
        layout: &Layout,
        reduction: &Reduction,
        placement: Placement,
        groups: u64,
    ) -> Result<Self> {
        layout.check()?;
        let shape = layout.shape();
        let is_reduced = reduction.is_reduced(shape.len())?;
        let computation = Computation::new(reduction, dtype)?;

        // Last axis first, so that each index is the product of the extents already passed. Outputs
        // are numbered within this part, and positions within the whole.
        let counts_down = computation.options.last_index.is_on();
        let direction =
            if counts_down { -1 } else { computation.fold.traits.uses_positions.into() };
        let (mut kept, mut reduced) = (Vec::new(), Vec::new());
        let (mut outputs, mut count, mut whole_count, mut first_position) =
            (1_u64, 1_u64, 1_u64, 0);
        for axis in (0..shape.len()).rev() {
            let extent = shape[axis] as u64;
            let (axes, index) = if is_reduced[axis] {
                let index = direction * whole_count as i64;
                first_position += index * placement.origin[axis] as i64;
                (count, whole_count) =
                    (count * extent, whole_count * placement.whole_shape[axis] as u64);
                outputs *= groups;
                (&mut reduced, index)
            } else {
                let index = outputs as i64;
                outputs *= extent;
                (&mut kept, index)
            };
            if extent > 1 {
                let stride = if layout.is_empty() { 0 } else { layout.strides()[axis] as i64 };
                axes.push(Axis {
                    extent,
                    step: Offset { data: stride * dtype.size() as i64, index },
                });
            }
        }
        if count == 0 {
            reduced.clear();
        }
        first_position += if counts_down { whole_count as i64 - 1 } else { 0 };

        Ok(Self {
            computation,
            selection: None,
            count: in_default_float_mode(|| Count::new(count)),
            kept,
            reduced,
            first_output: 0,
            first_position,
            span: layout.span(dtype.size()),
            outputs,
            result_shape: reduction.result_shape(shape)?,
            whole_count,
            empty_axis: (0..shape.len()).find(|&axis| is_reduced[axis] && shape[axis] == 0),
        })
    }

    pub fn element_size(&self) -> u64 {
        self.computation.options.input.size() as u64
    }

    /// Bytes that must be read, counting a broadcast element each time.
    pub fn input_bytes(&self) -> u64 {
        self.outputs * self.count.elements * self.element_size()
    }

    /// Bytes in one output.
    pub fn output_size(&self) -> usize {
        self.computation.output_size()
    }

    pub fn result_bytes(&self) -> usize {
        self.outputs as usize * self.output_size()
    }

    /// Wraps the finished result.
    pub fn tensor(&self, result: Vec<u8>) -> Result<Tensor> {
        self.computation.check_results(&result)?;
        Tensor::new(result, self.computation.options.result, self.result_shape.clone())
    }
}

/// Sorts axes by stride, with broadcast ones last: they suit an outer loop, not a coalesced one.
pub(crate) fn memory_order(axis: &Axis) -> u64 {
    axis.step.data.unsigned_abs().wrapping_sub(1)
}

/// Makes `axis` start from its other end, and returns the offset of that.
pub(crate) fn flip(axis: &mut Axis) -> Offset {
    let last = axis.step.times(axis.extent - 1);
    axis.step = Offset { data: -axis.step.data, index: -axis.step.index };
    last
}

/// Whether `outer` goes on where `inner` ends, so that the two are one axis.
pub(crate) fn continues(inner: &Axis, outer: &Axis) -> bool {
    inner.step.times(inner.extent) == outer.step
}

/// Flips, sorts and merges `axes`. Returns the index of the coordinate that is now first.
fn normalize(axes: &mut Vec<Axis>) -> i64 {
    let first = axes.iter_mut().filter(|axis| axis.step.data < 0).map(|it| flip(it).index).sum();
    axes.sort_by_key(memory_order);
    axes.dedup_by(|outer, inner| {
        let continues = continues(inner, outer);
        if continues {
            inner.extent *= outer.extent;
        }
        continues
    });
    first
}

/// Flips and sorts `axes` so that counting through them goes up by index. Returns the offset in the data
/// of the coordinate that is now first.
pub(crate) fn in_index_order(axes: &mut [Axis]) -> i64 {
    let first = axes.iter_mut().filter(|axis| axis.step.index < 0).map(|it| flip(it).data).sum();
    axes.sort_by_key(|axis| axis.step.index);
    first
}
