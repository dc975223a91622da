//! var and std.

use crate::element::{F32, F64, X32};
use crate::operation::{Choice, Operation, Precision, Request, float_type};
use crate::options::Flag;
use crate::state::integer::IntegerMoments;
use crate::state::moments::Variance;
use crate::state::spread::SpreadParams;
use crate::state::weighted_moments::{WeightedParams, WeightedVariance};
use crate::state::wide::WideVariance;

/// Σ(x - mean)² / (n - ddof).
pub const VAR: Operation = Operation::new("var", float_type, |request| {
    spread(request, SpreadParams::variance(request.ddof))
})
.with_weights(|request| Choice::of::<WeightedVar>(WeightedParams::new(request.ddof, Flag::OFF)));
/// Its root.
pub const STD: Operation = Operation::new("std", float_type, |request| {
    spread(request, SpreadParams::deviation(request.ddof))
})
.with_weights(|request| Choice::of::<WeightedVar>(WeightedParams::new(request.ddof, Flag::ON)));

/// For floats of up to 32 bits.
pub type Var<E = F32> = Variance<E>;
/// To `f64` accuracy.
pub type WideVar<E = F32> = WideVariance<E>;
/// For integers.
pub type IntegerVar<E = X32> = IntegerMoments<E>;
/// With weights, for every type.
pub type WeightedVar<E = F64> = WeightedVariance<E>;

fn spread(request: &Request, params: SpreadParams) -> Choice {
    match request.precision() {
        Precision::Narrow => Choice::of::<Var>(params),
        Precision::Wide => Choice::of::<WideVar>(params),
        Precision::Integer => Choice::of::<IntegerVar>(params),
    }
}
