//! min and max, and both at once.

use crate::operation::{Choice, Operation, Request, same_type};
pub use crate::state::range::Range;
use crate::state::range::RangeParams;

const fn extreme(
    name: &'static str,
    fold: fn(&Request) -> Choice,
    empty_is_greatest: &'static [bool],
) -> Operation {
    Operation { empty_is_greatest, ..Operation::new(name, same_type, fold).needing_an_element() }
}

/// The least element.
pub const MIN: Operation = extreme("min", |_| Choice::of::<Range>(RangeParams::LEAST), &[true]);
/// The greatest element.
pub const MAX: Operation = extreme("max", |_| Choice::of::<Range>(RangeParams::GREATEST), &[false]);
/// Both.
pub const MINMAX: Operation =
    extreme("minmax", MIN.fold, &[true, false]).with_fields(&["min", "max"]);
