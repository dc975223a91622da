//! A request for two inputs, in the normal form of the first. Axes merge only where they do in both.

use std::ops::Range;

use warpfold_kernels::index::{Axis, Offset};

use super::{Role, Second, Typed};
use crate::layout::PerAxis;
use crate::problem::{Placement, Problem, continues, flip, in_index_order, memory_order};
use crate::{DType, Op, Reduction, Result};

#[derive(Clone, Debug)]
pub(crate) struct Paired {
    pub first: Problem,
    pub second: Beside,
    /// Whether the first is the caller's second.
    is_swapped: bool,
}

/// The second input. Its axes have the extents and the indices of the first's.
#[derive(Clone, Debug)]
pub(crate) struct Beside {
    pub dtype: DType,
    /// As [`Problem::span`].
    #[cfg_attr(
        not(any(feature = "gpu", feature = "emulator")),
        expect(dead_code, reason = "a CPU copies nothing")
    )]
    pub span: Range<usize>,
    /// Bytes from its lowest element to the one that goes with the first input's lowest.
    pub origin: i64,
    pub kept: Vec<Axis>,
    pub reduced: Vec<Axis>,
}

impl Paired {
    pub fn new(first: Typed, second: Second<Typed>, reduction: &Reduction) -> Result<Self> {
        let shape = second.with(second.input.1.shape()).common_shape(first.1.shape())?;
        let whole = Placement { origin: &PerAxis::from_elem(0, shape.len()), whole_shape: &shape };
        // The walk follows the first input's memory, so that should be the one that is not broadcast.
        let reach = |(_, layout): Typed| layout.span(1).len();
        let is_symmetric = second.role == Role::Other && reduction.op != Op::Diff;
        let is_swapped = is_symmetric && reach(first) < reach(second.input);
        let [a, b] = if is_swapped { [second.input, first] } else { [first, second.input] };
        let problem = Self::placed(a, second.with(b), &shape, reduction, whole)?;
        problem.first.computation.check_elements(problem.first.empty_axis)?;
        Ok(Self { is_swapped, ..problem })
    }

    /// As [`Problem::partial`].
    pub fn partial(
        first: Typed,
        second: Second<Typed>,
        reduction: &Reduction,
        placement: Placement,
    ) -> Result<Self> {
        let shape = second.with(second.input.1.shape()).common_shape(first.1.shape())?;
        placement.check(&shape)?;
        let mut problem = Self::placed(first, second, &shape, reduction, placement)?;
        problem.first.computation = problem.first.computation.partial();
        Ok(problem)
    }

    /// For inputs that can be broadcast to `shape`.
    fn placed(
        first: Typed,
        second: Second<Typed>,
        shape: &[usize],
        reduction: &Reduction,
        placement: Placement,
    ) -> Result<Self> {
        let (dtype, layout) = (second.input.0, second.input.1.broadcast(shape)?);
        let reduction = &reduction.beside(second.with(dtype));
        let mut first =
            Problem::as_given(first.0, &first.1.broadcast(shape)?, reduction, placement, 1)?;
        let (is_reduced, size) = (reduction.is_reduced(shape.len())?, dtype.size() as i64);
        let strides = |reduced: bool| {
            let (is_reduced, layout) = (&is_reduced, &layout);
            let axes = (0..shape.len()).rev().filter(move |&axis| is_reduced[axis] == reduced);
            (axes.filter(|&axis| shape[axis] > 1)).map(move |axis| {
                if layout.is_empty() { 0 } else { layout.strides()[axis] as i64 * size }
            })
        };
        let (kept, output) = normalize(&mut first.kept, strides(false));
        let (reduced, position) = normalize(&mut first.reduced, strides(true));
        first.first_output = output.index;
        first.first_position += position.index;
        let origin = layout.reach().0 as i64 * size + output.data + position.data;
        let second = Beside { dtype, span: layout.span(dtype.size()), origin, kept, reduced };
        Ok(Self { first, second, is_swapped: false })
    }

    /// Something for each input, given in the caller's order.
    pub fn in_order<T>(&self, [a, b]: [T; 2]) -> [T; 2] {
        if self.is_swapped { [b, a] } else { [a, b] }
    }

    /// The same, with its outputs counted in the order of the result. Also the offset in the first input
    /// of the first output's first element.
    pub fn in_result_order(&self) -> (Self, i64) {
        let mut ordered = self.clone();
        ordered.first.first_output = 0;
        ordered.second.origin += in_index_order(&mut ordered.second.kept);
        let origin = in_index_order(&mut ordered.first.kept);
        (ordered, origin)
    }
}

/// Flips, sorts and merges `axes`, along which the second input has these `strides`. Returns the second's
/// axes, and its offset of the coordinate that is now first.
fn normalize(axes: &mut Vec<Axis>, strides: impl Iterator<Item = i64>) -> (Vec<Axis>, Offset) {
    let beside =
        |(&axis, data): (&Axis, i64)| [axis, Axis { step: Offset { data, ..axis.step }, ..axis }];
    let (mut both, mut first): (Vec<_>, _) =
        (axes.iter().zip(strides).map(beside).collect(), Offset::default());
    for [a, b] in both.iter_mut().filter(|[a, b]| (a.step.data, b.step.data) < (0, 0)) {
        flip(a);
        first = first + flip(b);
    }
    both.sort_by_key(|[a, b]| (memory_order(a), memory_order(b)));
    both.dedup_by(|outer, inner| {
        let continues = continues(&inner[0], &outer[0]) && continues(&inner[1], &outer[1]);
        if continues {
            inner.iter_mut().for_each(|axis| axis.extent *= outer[0].extent);
        }
        continues
    });
    *axes = both.iter().map(|[a, _]| *a).collect();
    (both.iter().map(|[_, b]| *b).collect(), first)
}
