//! sumsq and l2.

use super::var::IntegerVar;
use crate::element::F32;
use crate::operation::{Choice, Operation, Precision, Request, float_type, total_type};
use crate::options::Flag;
use crate::state::bracket::Total;
use crate::state::compensated::WideTotal;
use crate::state::spread::SpreadParams;
use crate::state::total::TotalParams;

/// Σx².
pub const SUMSQ: Operation =
    Operation::new("sumsq", total_type, |request| squares(request, Flag::OFF));
/// √Σx².
pub const L2: Operation = Operation::new("l2", float_type, |request| squares(request, Flag::ON));

/// For floats of up to 32 bits.
pub type Squares<E = F32> = Total<E, true>;
/// To `f64` accuracy.
pub type WideSquares<E = F32> = WideTotal<E, true>;

fn squares(request: &Request, as_root: Flag) -> Choice {
    let params = TotalParams { as_root, ..TotalParams::PLAIN };
    match request.precision() {
        Precision::Narrow => Choice::of::<Squares>(params),
        Precision::Wide => Choice::of::<WideSquares>(params),
        Precision::Integer => Choice::of::<IntegerVar>(SpreadParams::squares(as_root)),
    }
}
