//! The CPU device behind warpfold.
//!
//! A plan cuts the work by shape alone, so results depend on neither the thread count nor the
//! instruction set. A walker, which knows nothing of ops, hands widened elements to a folder, which
//! knows nothing of strides and keeps sixteen lanes of a fold side by side.

mod float_mode;
mod folder;
mod gather;
mod isa;
mod lanes;
mod output;
mod plan;
mod recipe;
#[cfg(test)]
mod tests;
mod tuned;
mod walk;
mod widen;

use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, PoisonError};

use warpfold_kernels::fold::Count;
use warpfold_kernels::index::Axis;
use warpfold_kernels::options::Options;

pub use crate::float_mode::in_default_float_mode;
use crate::isa::Isa;
use crate::output::{MAX_LISTED_DOUBTS, Output};
pub use crate::recipe::{OnCpu, plain};
pub use crate::tuned::BuiltIn;
pub use crate::widen::Widen;

/// Roughly how many outputs can be recomputed together for the price of one alone.
const LONE_OUTPUT_COST: u64 = 32;

/// One reduction of a strided view. No extent is 0.
pub struct Task<'a> {
    /// The element with the lowest address. It may be unaligned.
    pub input: *const u8,
    /// The kept axes, smallest stride first. Data steps are not negative; indices step the output.
    pub kept: &'a [Axis],
    /// The reduced axes, likewise. Indices step the position.
    pub reduced: &'a [Axis],
    /// The output that the first element belongs to.
    pub first_output: i64,
    /// The position of the first element.
    pub first_position: i64,
    /// Elements in each output.
    pub count: Count,
    /// For the fold.
    pub options: Options,
    /// Forces a split of the reduced elements, for tests.
    pub parts: Option<u32>,
    /// Ends the work early once it is set.
    pub stop: Option<&'a AtomicBool>,
}

/// A task's flag was set before it was done. The result holds no meaning.
#[derive(Debug)]
pub struct Stopped;

/// Runs `fold`, and then `exact` on what it leaves in doubt, and writes the whole result in C order.
/// Returns how many outputs were recomputed exactly.
///
/// # Safety
/// Both folds read the task's type of input. Every element of the task's view must be readable, and unchanged during the call. No two
/// coordinates along the kept axes may name the same output.
///
/// # Panics
/// If `output` is too short, or `exact` is in doubt too.
pub unsafe fn reduce(
    [fold, exact]: [&OnCpu; 2],
    task: &Task,
    output: &mut [u8],
) -> Result<u64, Stopped> {
    // SAFETY: the caller's contract.
    in_default_float_mode(|| unsafe { reduce_with(Isa::best(), [fold, exact], task, output) })
}

/// # Safety
/// As [`reduce`].
unsafe fn reduce_with(
    isa: Isa,
    [fold, exact]: [&OnCpu; 2],
    task: &Task,
    output: &mut [u8],
) -> Result<u64, Stopped> {
    let doubts = Mutex::default();
    let output = Output::new(output, task.count, &doubts);
    // SAFETY: the caller's contract.
    unsafe { walk::run(fold.recipe(task.options.input), isa, task, &output) }?;
    let take_doubts =
        || std::mem::take(&mut *doubts.lock().unwrap_or_else(PoisonError::into_inner));
    let doubts = take_doubts();
    if doubts.is_empty() {
        return Ok(0);
    }

    let exact = exact.recipe(task.options.input);
    let (listed, outputs) = (doubts.len() as u64, plan::count(task.kept));
    let is_whole = doubts.len() > MAX_LISTED_DOUBTS || listed * LONE_OUTPUT_COST > outputs;
    if is_whole {
        // SAFETY: the caller's contract.
        unsafe { walk::run(exact, isa, task, &output) }?;
    } else {
        for place in doubts {
            let input = task.input.wrapping_offset(place.data as isize);
            let alone = Task { input, kept: &[], first_output: place.index, ..*task };
            // SAFETY: this is one output of the caller's task.
            unsafe { walk::run(exact, isa, &alone, &output) }?;
        }
    }
    assert!(take_doubts().is_empty(), "a fold's `finish` gave `None`, and so did its `Exact`");
    Ok(if is_whole { outputs } else { listed })
}
