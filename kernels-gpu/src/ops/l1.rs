//! l1.

use super::sum::sum;
use crate::operation::{Operation, total_type};
use crate::options::Flag;
use crate::state::total::TotalParams;

/// Σ|x|.
pub const L1: Operation = Operation::new("l1", total_type, |request| {
    sum(request, TotalParams { of_magnitudes: Flag::ON, ..TotalParams::PLAIN })
});
