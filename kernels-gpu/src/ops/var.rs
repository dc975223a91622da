//! var and std.

use crate::element::{F32, X32};
use crate::operation::{Choice, Operation, Precision, Request, float_type};
use crate::state::integer::IntegerMoments;
use crate::state::moments::Variance;
use crate::state::spread::SpreadParams;
use crate::state::wide::WideVariance;

/// Σ(x - mean)² / (n - ddof).
pub const VAR: Operation = Operation::new("var", float_type, |request| {
    spread(request, SpreadParams::variance(request.ddof))
});
/// Its root.
pub const STD: Operation = Operation::new("std", float_type, |request| {
    spread(request, SpreadParams::deviation(request.ddof))
});

/// For floats of up to 32 bits.
pub type Var<E = F32> = Variance<E>;
/// To `f64` accuracy.
pub type WideVar<E = F32> = WideVariance<E>;
/// For integers.
pub type IntegerVar<E = X32> = IntegerMoments<E>;

fn spread(request: &Request, params: SpreadParams) -> Choice {
    match request.precision() {
        Precision::Narrow => Choice::of::<Var>(params),
        Precision::Wide => Choice::of::<WideVar>(params),
        Precision::Integer => Choice::of::<IntegerVar>(params),
    }
}
