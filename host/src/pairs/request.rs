//! What a second input does to a request: which ops take it, and the shape and type that the two share.

use warpfold_kernels::operation::{Choice, Request};

use super::{Role, Second};
use crate::{DType, Error, Op, Reduction, Result};

fn refuse<T>(problem: String) -> Result<T> {
    Err(Error::BadSecond { problem })
}

impl Reduction {
    /// The shape of the result for an input of shape `shape`, and a `second` of this one.
    pub fn paired_shape(&self, shape: &[usize], second: Second<&[usize]>) -> Result<Vec<usize>> {
        self.result_shape(&second.common_shape(shape)?)
    }

    /// The type of the result for an input of type `input`, and a `second` of this one.
    pub fn paired_dtype(&self, input: DType, second: Second<DType>) -> Result<DType> {
        self.beside(second).result_dtype(input)
    }

    /// This reduction, with a second input of that type.
    pub(crate) fn beside(&self, second: Second<DType>) -> Self {
        Self { second: Some(second), ..self.clone() }
    }

    /// What chooses the fold, if the op takes its second input, or the lack of one.
    pub(crate) fn chooser(&self) -> Result<fn(&Request) -> Choice> {
        let operation = self.operation()?;
        let name = operation.name;
        match (self.second.map(|second| second.role), operation.takes_pairs) {
            (None, true) => refuse(format!("{name} needs a second input")),
            (Some(Role::Mask), true) => refuse(format!("{name} with a mask is not supported")),
            (Some(Role::Other), false) => refuse(format!("{name} reads one input, not two")),
            (Some(Role::Weights), _) => operation.weighted.ok_or_else(|| Error::BadSecond {
                problem: format!("{name} takes no weights; sum, mean, var, std and logsumexp do"),
            }),
            _ if self.op == Op::Distance && ![1.0, 2.0, f64::INFINITY].contains(&self.ord) => {
                refuse(format!("ord must be 1, 2 or inf, not {}", self.ord))
            }
            _ => Ok(operation.fold),
        }
    }

    /// The type that the op is of: that of the `input`, or one for the elements of both inputs.
    pub(crate) fn common_type(&self, input: DType) -> Result<DType> {
        self.chooser()?;
        let Some(Second { input: second, role }) = self.second else { return Ok(input) };
        match role {
            Role::Mask if second.size() == 1 && !second.is_float() => Ok(input),
            Role::Mask => {
                refuse(format!("a mask must hold bools, not {second}: compare it with 0"))
            }
            // As their plain mean is.
            Role::Weights if !input.is_float() && second.is_float() => Ok(DType::F64),
            Role::Weights | Role::Other => Ok(promoted(input, second)),
        }
    }
}

/// The type that NumPy would give to a product of the two, but that integers have 64 bits.
fn promoted(a: DType, b: DType) -> DType {
    let float_of = |size: usize| if size <= 4 { DType::F32 } else { DType::F64 };
    let either = |is: fn(DType) -> bool| is(a) || is(b);
    match (a.is_float(), b.is_float()) {
        _ if a == b => a,
        (true, true) if a.size() == b.size() => DType::F32,
        (true, true) => std::cmp::max_by_key(a, b, |dtype| dtype.size()),
        (true, false) if a.size() > b.size() => a,
        (true, false) => float_of(2 * b.size()),
        (false, true) => promoted(b, a),
        _ if !either(DType::is_signed_integer) => DType::U64,
        _ if either(|dtype| dtype == DType::U64) => DType::F64,
        _ => DType::I64,
    }
}

/// A type of each class of element that can stand for two inputs with this `common` type, narrowest first.
pub(crate) fn classes([a, b]: [DType; 2], common: DType) -> impl Iterator<Item = DType> {
    let is_narrow = common.is_float() && common.size() <= 4;
    let classes = [
        (a, a == b && is_narrow),
        (DType::F32, is_narrow),
        (DType::I64, !common.is_float()),
        (DType::F64, true),
    ];
    classes.into_iter().filter_map(|(dtype, holds_both)| holds_both.then_some(dtype))
}

impl Second<&[usize]> {
    /// The shape that it and an input of `shape` are broadcast to.
    #[doc(hidden)]
    pub fn common_shape(&self, shape: &[usize]) -> Result<Vec<usize>> {
        let (second, rank) = (self.input, shape.len().max(self.input.len()));
        let extent = |shape: &[usize], axis: usize| {
            (axis + shape.len()).checked_sub(rank).map_or(1, |axis| shape[axis])
        };
        let common = (0..rank).map(|axis| match (extent(shape, axis), extent(second, axis)) {
            (1, extent) | (extent, 1) => Some(extent),
            (a, b) => (a == b).then_some(a),
        });
        let what = match (common.collect::<Option<Vec<_>>>(), self.role) {
            (Some(common), role) if role == Role::Other || common == shape => return Ok(common),
            (_, Role::Other) => {
                return refuse(format!(
                    "shapes {shape:?} and {second:?} cannot be broadcast together"
                ));
            }
            (_, Role::Mask) => "a mask",
            (_, Role::Weights) => "weights",
        };
        refuse(format!("{what} of shape {second:?} cannot be broadcast to the input's, {shape:?}"))
    }
}
