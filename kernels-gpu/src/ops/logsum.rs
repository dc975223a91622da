//! logsum.

use super::sum::sum;
use crate::operation::{Operation, float_type};
use crate::options::Flag;
use crate::state::total::TotalParams;

/// ln Σx.
pub const LOGSUM: Operation = Operation::new("logsum", float_type, |request| {
    sum(request, TotalParams { as_logarithm: Flag::ON, ..TotalParams::PLAIN })
});
