//! A request in the normal form that every device takes: no unit axes, no negative strides, axes
//! in memory order, and neighbours merged.

use std::ops::Range;

use warpfold_kernels::algebra::Algebra;
use warpfold_kernels::index::{Axis, Offset};
use warpfold_kernels::options::Options;

use crate::{DType, Error, Layout, Op, Reduction, Result};

#[derive(Clone, Debug)]
pub(crate) struct Problem {
    pub fold: Algebra,
    pub options: Options,
    /// Innermost first. Tags are strides in the result.
    pub kept: Vec<Axis>,
    /// Innermost first. Tags are strides in rank, for arg ops alone. Empty if there are no elements.
    pub reduced: Vec<Axis>,
    /// The output and the rank of the element with the lowest address.
    pub first_output: i64,
    pub first_rank: i64,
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

pub(crate) fn is_arg(op: Op) -> bool {
    matches!(op, Op::ArgMin | Op::ArgMax)
}

pub(crate) fn needs_an_element(op: Op) -> bool {
    is_arg(op) || matches!(op, Op::Min | Op::Max | Op::MinMax)
}

impl Problem {
    pub fn new(dtype: DType, layout: &Layout, reduction: &Reduction) -> Result<Self> {
        let shape = layout.shape();
        let problem = Self::placed(
            dtype,
            layout,
            reduction,
            Placement { origin: &vec![0; shape.len()], whole_shape: shape },
        )?;
        match problem.empty_axis {
            Some(axis) if needs_an_element(reduction.op) => {
                Err(Error::EmptyReduction { op: reduction.op, axis })
            }
            _ => Ok(problem),
        }
    }

    /// A problem whose outputs are the states of a fold that is never in doubt.
    pub fn partial(
        dtype: DType,
        layout: &Layout,
        reduction: &Reduction,
        placement: Placement,
    ) -> Result<Self> {
        let (shape, Placement { origin, whole_shape }) = (layout.shape(), placement);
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
        let problem = Self::placed(dtype, layout, reduction, placement)?;
        Ok(Self {
            fold: problem.fold.exact(),
            options: Options { keeps_state: 1, ..problem.options },
            ..problem
        })
    }

    fn placed(
        dtype: DType,
        layout: &Layout,
        reduction: &Reduction,
        placement: Placement,
    ) -> Result<Self> {
        layout.check()?;
        let (op, shape) = (reduction.op, layout.shape());
        let is_reduced = reduction.reduced_axes(shape.len())?;
        let result = reduction.result_dtype(dtype)?;
        if !reduction.ddof.is_finite() {
            return Err(Error::BadDdof { ddof: reduction.ddof });
        }

        // Last axis first, so that each tag is the product of the extents already passed. Outputs
        // are numbered within this part, and ranks within the whole.
        let counts_down = is_arg(op) && reduction.last_index;
        let direction = if counts_down { -1 } else { is_arg(op).into() };
        let (mut kept, mut reduced) = (Vec::new(), Vec::new());
        let (mut outputs, mut count, mut whole_count, mut first_rank) = (1_u64, 1_u64, 1_u64, 0);
        for index in (0..shape.len()).rev() {
            let extent = shape[index] as u64;
            let (axes, tag) = if is_reduced[index] {
                let tag = direction * whole_count as i64;
                first_rank += tag * placement.origin[index] as i64;
                (count, whole_count) =
                    (count * extent, whole_count * placement.whole_shape[index] as u64);
                (&mut reduced, tag)
            } else {
                let tag = outputs as i64;
                outputs *= extent;
                (&mut kept, tag)
            };
            if extent > 1 {
                let stride = if layout.is_empty() { 0 } else { layout.strides()[index] as i64 };
                axes.push(Axis {
                    extent,
                    step: Offset { data: stride * dtype.size() as i64, tag },
                });
            }
        }
        if count == 0 {
            reduced.clear();
        }
        let first_output = normalize(&mut kept);
        first_rank +=
            normalize(&mut reduced) + if counts_down { whole_count as i64 - 1 } else { 0 };

        let options = Options {
            count,
            reciprocal: 1.0 / count as f64,
            ddof: reduction.ddof,
            op,
            input: dtype,
            result,
            result_size: result.size() as u32,
            skip_nan: (reduction.skip_nan && dtype.is_float() && op != Op::Stats).into(),
            last_index: counts_down.into(),
            fields: op.fields().len().max(1) as u32,
            keeps_state: 0,
        };
        Ok(Self {
            fold: fold_for(&options),
            options,
            kept,
            reduced,
            first_output,
            first_rank,
            span: layout.span(dtype.size()),
            outputs,
            result_shape: reduction.result_shape(shape)?,
            whole_count,
            empty_axis: (0..shape.len()).find(|&axis| is_reduced[axis] && shape[axis] == 0),
        })
    }

    pub fn element_size(&self) -> u64 {
        self.options.input.size() as u64
    }

    /// Bytes that must be read, counting a broadcast element each time.
    pub fn input_bytes(&self) -> u64 {
        self.outputs * self.options.count * self.element_size()
    }

    /// Bytes in one output.
    pub fn output_size(&self) -> usize {
        let Options { keeps_state, fields, result_size, .. } = self.options;
        if keeps_state != 0 { self.fold.state_size } else { (fields * result_size) as usize }
    }

    pub fn result_bytes(&self) -> usize {
        self.outputs as usize * self.output_size()
    }
}

/// Sorts axes by stride, with broadcast ones last: they suit an outer loop, not a coalesced one.
pub(crate) fn memory_order(axis: &Axis) -> u64 {
    axis.step.data.unsigned_abs().wrapping_sub(1)
}

/// Flips, sorts and merges `axes`. Returns the tag of the position that is now first.
fn normalize(axes: &mut Vec<Axis>) -> i64 {
    let mut first = 0;
    for axis in axes.iter_mut().filter(|axis| axis.step.data < 0) {
        first += axis.step.times(axis.extent - 1).tag;
        axis.step = Offset { data: -axis.step.data, tag: -axis.step.tag };
    }
    axes.sort_by_key(memory_order);
    axes.dedup_by(|outer, inner| {
        let continues = inner.step.times(inner.extent) == outer.step;
        if continues {
            inner.extent *= outer.extent;
        }
        continues
    });
    first
}

/// Flips and sorts `axes` so that counting through them goes up by tag. Returns the offset in the data
/// of the position that is now first.
pub(crate) fn in_tag_order(axes: &mut [Axis]) -> i64 {
    let mut first = 0;
    for axis in axes.iter_mut().filter(|axis| axis.step.tag < 0) {
        first += axis.step.times(axis.extent - 1).data;
        axis.step = Offset { data: -axis.step.data, tag: -axis.step.tag };
    }
    axes.sort_by_key(|axis| axis.step.tag);
    first
}

/// The fold of the entry table that computes what `options` asks for.
pub(crate) fn fold_for(options: &Options) -> Algebra {
    use DType::*;
    let is_float = options.input.is_float();
    // Statistics are reported as f64, but are only as accurate as the input's own type needs.
    let wants_f64 = options.input == F64 || (options.result == F64 && options.op != Op::Stats);
    let wide = if is_float && wants_f64 { "wide_" } else { "" };
    let (precision, family) = match options.op {
        Op::Sum | Op::Mean | Op::L1 | Op::LogSum => (wide, "sum"),
        Op::SumSq | Op::L2 if is_float => (wide, "squares"),
        Op::SumSq | Op::L2 | Op::Var | Op::Std => (wide, "var"),
        Op::LogSumExp => (if is_float { wide } else { "wide_" }, "logsumexp"),
        Op::Prod => ("", "prod"),
        Op::Min | Op::Max | Op::AbsMax | Op::MinMax => ("", "range"),
        Op::Stats | Op::MeanVar => (wide, "stats"),
        Op::ArgMin | Op::ArgMax => ("", "arg"),
        _ => ("", "count"),
    };
    let element = match options.input {
        Bool | U8 => "U8",
        I8 => "I8",
        U16 | I16 => "X16",
        U32 | I32 => "X32",
        U64 | I64 => "X64",
        F8E4M3 | F8E5M2 => "F8",
        F16 => "F16",
        BF16 => "BF16",
        F32 => "F32",
        _ => "F64",
    };
    Algebra::named(&format!("{precision}{family}_{element}"))
        .expect("the table has every op on every element")
}
