//! absmax.

use crate::dtype::DType;
use crate::operation::{Choice, Operation, same_type};
use crate::state::range::{Range, RangeParams};

/// The greatest |x|.
pub const ABSMAX: Operation =
    Operation::new("absmax", unsigned, |_| Choice::of::<Range>(RangeParams::MAGNITUDE));

/// The magnitude of the least signed integer does not fit its own type.
fn unsigned(input: DType) -> DType {
    match input {
        DType::I8 => DType::U8,
        DType::I16 => DType::U16,
        DType::I32 => DType::U32,
        DType::I64 => DType::U64,
        unsigned_or_float => same_type(unsigned_or_float),
    }
}
