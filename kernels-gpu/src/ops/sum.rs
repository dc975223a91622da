//! sum and mean.

use super::dot::dot;
use crate::element::{F32, F64, X32};
use crate::operation::{Choice, Operation, Precision, Request, float_type, total_type};
use crate::options::Flag;
use crate::state::bracket::Total;
use crate::state::compensated::WideTotal;
use crate::state::integer::IntegerTotal;
use crate::state::product_sum::Bounds;
use crate::state::products::{Products, TotalWeight};
use crate::state::scaled::Scaled;
use crate::state::total::TotalParams;

/// Σx.
pub const SUM: Operation =
    Operation::new("sum", total_type, |request| sum(request, TotalParams::PLAIN))
        .with_weights(|request| dot(request, Flag::ON));
/// Σx / n.
pub const MEAN: Operation =
    Operation::new("mean", float_type, |request| sum(request, TotalParams::MEAN)).with_weights(
        |request| match request.precision() {
            Precision::Narrow => Choice::of::<WeightedMean>(Flag::ON),
            Precision::Wide | Precision::Integer => Choice::of::<WideWeightedMean>(Flag::ON),
        },
    );

/// For floats of up to 32 bits.
pub type Sum<E = F32> = Total<E, false>;
/// To `f64` accuracy.
pub type WideSum<E = F32> = WideTotal<E, false>;
/// For integers.
pub type IntegerSum<E = X32> = IntegerTotal<E>;
/// Σwx / Σw, for floats of up to 32 bits.
pub type WeightedMean<E = F32> = Products<E, Bounds, TotalWeight>;
/// The same to `f64` accuracy.
pub type WideWeightedMean<E = F64> = Products<E, Scaled, TotalWeight>;

/// The fold that adds for `request`.
pub(super) fn sum(request: &Request, params: TotalParams) -> Choice {
    match request.precision() {
        Precision::Narrow => Choice::of::<Sum>(params),
        Precision::Wide => Choice::of::<WideSum>(params),
        Precision::Integer => Choice::of::<IntegerSum>(params),
    }
}
