//! min and max, and both at once.

use crate::operation::{Choice, Operation, same_type};
pub use crate::state::range::Range;
use crate::state::range::RangeParams;

/// The least element.
pub const MIN: Operation =
    Operation::new("min", same_type, |_| Choice::of::<Range>(RangeParams::LEAST))
        .needing_an_element();
/// The greatest element.
pub const MAX: Operation =
    Operation::new("max", same_type, |_| Choice::of::<Range>(RangeParams::GREATEST))
        .needing_an_element();
/// Both.
pub const MINMAX: Operation = Operation { name: "minmax", ..MIN }.with_fields(&["min", "max"]);
