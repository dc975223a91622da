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
}

impl Problem {
    pub fn new(dtype: DType, layout: &Layout, reduction: &Reduction) -> Result<Self> {
        layout.check()?;
        let (op, shape) = (reduction.op, layout.shape());
        let is_reduced = reduction.reduced_axes(shape.len())?;
        let result = reduction.result_dtype(dtype)?;
        if !reduction.ddof.is_finite() {
            return Err(Error::BadDdof { ddof: reduction.ddof });
        }
        let is_arg = matches!(op, Op::ArgMin | Op::ArgMax);
        if (is_arg || matches!(op, Op::Min | Op::Max))
            && let Some(axis) = (0..shape.len()).find(|&axis| is_reduced[axis] && shape[axis] == 0)
        {
            return Err(Error::EmptyReduction { op, axis });
        }

        // Last axis first, so that each tag is the product of the extents already passed.
        let axes_of = |reduced: bool, direction: i64| {
            let mut count = 1_u64;
            let mut axes = Vec::new();
            for index in (0..shape.len()).rev().filter(|&index| is_reduced[index] == reduced) {
                let extent = shape[index] as u64;
                if extent > 1 {
                    let data = if layout.is_empty() {
                        0
                    } else {
                        layout.strides()[index] as i64 * dtype.size() as i64
                    };
                    axes.push(Axis {
                        extent,
                        step: Offset { data, tag: direction * count as i64 },
                    });
                }
                count *= extent;
            }
            let first = normalize(&mut axes);
            (axes, first, count)
        };
        let counts_down = is_arg && reduction.last_index;
        let (kept, first_output, outputs) = axes_of(false, 1);
        let (mut reduced, first_rank, count) =
            axes_of(true, if counts_down { -1 } else { is_arg.into() });
        if count == 0 {
            reduced.clear();
        }

        let options = Options {
            count,
            reciprocal: 1.0 / count as f64,
            ddof: reduction.ddof,
            op,
            input: dtype,
            result,
            result_size: result.size() as u32,
            skip_nan: (reduction.skip_nan && dtype.is_float()).into(),
            last_index: counts_down.into(),
        };
        Ok(Self {
            fold: fold_for(&options),
            options,
            kept,
            reduced,
            first_output,
            first_rank: first_rank + if counts_down { count as i64 - 1 } else { 0 },
            span: layout.span(dtype.size()),
            outputs,
            result_shape: reduction.result_shape(shape)?,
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
        self.options.result_size as usize
    }

    pub fn result_bytes(&self) -> usize {
        self.outputs as usize * self.output_size()
    }
}

/// Sorts axes by stride, with broadcast ones last: they suit an outer loop, not a coalesced one.
pub(crate) fn memory_order(axis: &Axis) -> u64 {
    (axis.step.data as u64).wrapping_sub(1)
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

/// The fold of the entry table that computes what `options` asks for.
fn fold_for(options: &Options) -> Algebra {
    use DType::*;
    let is_float = options.input.is_float();
    let wide =
        if is_float && (options.input == F64 || options.result == F64) { "wide_" } else { "" };
    let (precision, family) = match options.op {
        Op::Sum | Op::Mean | Op::L1 | Op::LogSum => (wide, "sum"),
        Op::SumSq | Op::L2 if is_float => (wide, "squares"),
        Op::SumSq | Op::L2 | Op::Var | Op::Std => (wide, "var"),
        Op::LogSumExp => (if is_float { wide } else { "wide_" }, "logsumexp"),
        Op::Prod => ("", "prod"),
        Op::Min | Op::Max | Op::AbsMax => ("", "range"),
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
