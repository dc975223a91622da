//! sum and mean.

use crate::element::{F32, X32};
use crate::operation::{Choice, Operation, Precision, Request, float_type, total_type};
use crate::state::bracket::Total;
use crate::state::compensated::WideTotal;
use crate::state::integer::IntegerTotal;
use crate::state::total::TotalParams;

/// Σx.
pub const SUM: Operation =
    Operation::new("sum", total_type, |request| sum(request, TotalParams::PLAIN));
/// Σx / n.
pub const MEAN: Operation =
    Operation::new("mean", float_type, |request| sum(request, TotalParams::MEAN));

/// For floats of up to 32 bits.
pub type Sum<E = F32> = Total<E, false>;
/// To `f64` accuracy.
pub type WideSum<E = F32> = WideTotal<E, false>;
/// For integers.
pub type IntegerSum<E = X32> = IntegerTotal<E>;

/// The fold that adds for `request`.
pub(super) fn sum(request: &Request, params: TotalParams) -> Choice {
    match request.precision() {
        Precision::Narrow => Choice::of::<Sum>(params),
        Precision::Wide => Choice::of::<WideSum>(params),
        Precision::Integer => Choice::of::<IntegerSum>(params),
    }
}
