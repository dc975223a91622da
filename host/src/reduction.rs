//! What to compute, and the shape and type that it gives.

use warpfold_kernels::operation::Operation;

use crate::custom::CustomOp;
use crate::groups::Fill;
use crate::layout::PerAxis;
use crate::quantiles::Ranks;
use crate::{DType, Element, Error, Op, Result, Second};

/// An op, the axes it runs over, and its options. Options that do not concern the op are ignored.
///
/// ```
/// use warpfold::{DType, Op, Reduction};
///
/// let sample_std = Reduction::new(Op::Std).axes([0, -1]).ddof(1.0).keepdims(true);
/// assert_eq!(sample_std.result_shape(&[4, 5, 6])?, [1, 5, 1]);
/// assert_eq!(sample_std.result_dtype(DType::U8)?, DType::F64);
/// # Ok::<(), warpfold::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Reduction {
    pub(crate) op: Op,
    pub(crate) custom: Option<&'static CustomOp>,
    pub(crate) arguments: [f64; 4],
    pub(crate) axes: Option<Vec<isize>>,
    pub(crate) keepdims: bool,
    pub(crate) ddof: f64,
    pub(crate) skip_nan: bool,
    pub(crate) last_index: bool,
    pub(crate) out_dtype: Option<DType>,
    pub(crate) fill: Option<Fill>,
    pub(crate) ord: f64,
    pub(crate) ranks: Ranks,
    /// The type of the second input, once it is known.
    pub(crate) second: Option<Second<DType>>,
}

impl Reduction {
    /// `op` over all axes.
    pub fn new(op: Op) -> Self {
        Self {
            op,
            custom: None,
            arguments: [0.0; 4],
            axes: None,
            keepdims: false,
            ddof: 0.0,
            skip_nan: false,
            last_index: false,
            out_dtype: None,
            fill: None,
            ord: 2.0,
            ranks: Ranks::default(),
            second: None,
        }
    }

    /// An op of [your own](crate::custom), over all axes.
    pub fn custom(op: &'static CustomOp) -> Self {
        Self { custom: Some(op), ..Self::new(Op::Custom) }
    }

    /// Gives an op of your own up to four numbers, which it finds in its
    /// [`Request`](crate::custom::Request). [`Op::Diff`] takes its absolute and relative tolerance.
    pub fn arguments<const N: usize>(self, arguments: [f64; N]) -> Self {
        const { assert!(N <= 4, "an op takes at most four arguments") };
        Self {
            arguments: std::array::from_fn(|index| {
                arguments.get(index).map_or(0.0, |&value| value)
            }),
            ..self
        }
    }

    /// Reduces only these axes. Negative ones count from the end. With none, each element is reduced alone.
    pub fn axes(self, axes: impl IntoIterator<Item = isize>) -> Self {
        Self { axes: Some(axes.into_iter().collect()), ..self }
    }

    /// Keeps the reduced axes in the result, with length 1.
    pub fn keepdims(self, keepdims: bool) -> Self {
        Self { keepdims, ..self }
    }

    /// Makes var and std divide by the count less `ddof`.
    pub fn ddof(self, ddof: f64) -> Self {
        Self { ddof, ..self }
    }

    /// Makes a distance the norm of this order: 1, 2 or infinity. It is 2 unless told.
    pub fn ord(self, ord: f64) -> Self {
        Self { ord, ..self }
    }

    /// Leaves NaNs out, where they would otherwise propagate.
    pub fn skip_nan(self, skip_nan: bool) -> Self {
        Self { skip_nan, ..self }
    }

    /// Makes argmin and argmax give the last of equal elements, not the first.
    pub fn last_index(self, last_index: bool) -> Self {
        Self { last_index, ..self }
    }

    /// Gives a float result in this type: f16, bf16, f32 or f64.
    pub fn out_dtype(self, dtype: DType) -> Self {
        Self { out_dtype: Some(dtype), ..self }
    }

    /// Gives `value`, in every field, for any of the [`Groups`](crate::Groups) that has no elements,
    /// or any output that a [mask](Second::mask) leaves none. A float result rounds it, and any other must hold it exactly.
    pub fn fill<T: Element>(self, value: T) -> Self {
        let value = [value];
        Self { fill: Some(Fill::of(T::DTYPE, crate::TensorView::from(&value).element(0))), ..self }
    }

    /// The op.
    pub fn op(&self) -> Op {
        self.op
    }

    /// The description of an op that has a fold, as all that is built on folds needs.
    pub(crate) fn operation(&self) -> Result<&'static Operation> {
        if self.selects() {
            let others = "segments, groups, lists, a mask, weights or partial results";
            let problem = format!("{} is not supported with {others}", self.op);
            return Err(Error::BadQuantile { problem });
        }
        let custom = self.custom.map(|custom| &custom.operation);
        custom.or(self.op.operation()).ok_or_else(|| Error::BadCustomOp {
            name: "Op::Custom",
            problem: "only stands for others; use `Reduction::custom`".into(),
        })
    }

    /// For each axis of a tensor of rank `rank`, whether it is reduced.
    pub fn reduced_axes(&self, rank: usize) -> Result<Vec<bool>> {
        self.is_reduced(rank).map(PerAxis::into_vec)
    }

    pub(crate) fn is_reduced(&self, rank: usize) -> Result<PerAxis<bool>> {
        let mut reduced = PerAxis::from_elem(self.axes.is_none(), rank);
        for &axis in self.axes.iter().flatten() {
            let index = if axis < 0 { rank.checked_add_signed(axis) } else { Some(axis as usize) };
            let index =
                index.filter(|&index| index < rank).ok_or(Error::AxisOutOfRange { axis, rank })?;
            if std::mem::replace(&mut reduced[index], true) {
                return Err(Error::RepeatedAxis { axis: index });
            }
        }
        Ok(reduced)
    }

    /// The shape of the result for an input of shape `shape`.
    pub fn result_shape(&self, shape: &[usize]) -> Result<Vec<usize>> {
        let axes = shape.iter().zip(self.is_reduced(shape.len())?);
        let kept = axes.filter_map(
            |(&extent, reduced)| if reduced { self.keepdims.then_some(1) } else { Some(extent) },
        );
        if self.selects() {
            return Ok(self.ranks.leading_axis().into_iter().chain(kept).collect());
        }
        Ok(kept.chain(Some(self.operation()?.fields.len()).filter(|&fields| fields > 0)).collect())
    }

    /// The type of the result for an input of type `input`.
    pub fn result_dtype(&self, input: DType) -> Result<DType> {
        let (input, natural, is_fixed) = if self.selects() && self.second.is_none() {
            (input, self.ranks.natural_dtype(input), false)
        } else {
            let (operation, input) = (self.operation()?, self.common_type(input)?);
            (input, (operation.result)(input), operation.has_fixed_options)
        };
        let may_change = natural.is_float() && !is_fixed;
        match self.out_dtype {
            None => Ok(natural),
            Some(requested) if requested == natural => Ok(natural),
            Some(requested) if may_change && requested.is_float() && requested.size() > 1 => {
                Ok(requested)
            }
            Some(requested) => {
                let allowed = if may_change { "f16, bf16, f32 or f64" } else { natural.name() };
                Err(Error::BadOutDtype { op: self.op, input, requested, allowed })
            }
        }
    }
}
