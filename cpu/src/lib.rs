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
mod walk;
mod widen;

use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, PoisonError};

use warpfold_kernels::index::Axis;
use warpfold_kernels::options::Options;

pub use crate::float_mode::in_default_float_mode;
use crate::isa::Isa;
use crate::output::{MAX_LISTED_DOUBTS, Output};
use crate::recipe::Recipe;

/// Roughly how many outputs can be redone together for the price of one alone.
const LONE_OUTPUT_COST: u64 = 32;

/// One reduction of a strided view. No extent is 0.
pub struct Task<'a> {
    /// The element with the lowest address. It may be unaligned.
    pub input: *const u8,
    /// The kept axes, smallest stride first. Data steps are not negative; tags step the output.
    pub kept: &'a [Axis],
    /// The reduced axes, likewise. Tags step the rank.
    pub reduced: &'a [Axis],
    /// The output that the first element belongs to.
    pub first_output: i64,
    /// The rank of the first element.
    pub first_rank: i64,
    /// The fold's parameters.
    pub options: Options,
    /// Forces a split of the reduced elements, for tests.
    pub ways: Option<u32>,
    /// Ends the work early once it is set.
    pub stop: Option<&'a AtomicBool>,
}

/// A task's flag was set before it was done. The result holds no meaning.
#[derive(Debug)]
pub struct Stopped;

/// Runs the fold that `for_each_fold!` calls `fold`, and writes the whole result in C order.
/// Returns how many outputs were redone exactly.
///
/// # Safety
/// Every element of the task's view must be readable, and unchanged during the call. No two
/// positions along the kept axes may name the same output.
///
/// # Panics
/// If there is no such fold, or `output` is too short.
pub unsafe fn reduce(fold: &str, task: &Task, output: &mut [u8]) -> Result<u64, Stopped> {
    // SAFETY: the caller's contract.
    in_default_float_mode(|| unsafe { reduce_with(Isa::best(), fold, task, output) })
}

/// # Safety
/// As [`reduce`].
unsafe fn reduce_with(
    isa: Isa,
    fold: &str,
    task: &Task,
    output: &mut [u8],
) -> Result<u64, Stopped> {
    let doubts = Mutex::default();
    let output = Output::new(output, &doubts);
    // SAFETY: the caller's contract.
    unsafe { walk::run(Recipe::named(fold, task.options.input), isa, task, &output) }?;
    let doubts = std::mem::take(&mut *doubts.lock().unwrap_or_else(PoisonError::into_inner));
    if doubts.is_empty() {
        return Ok(0);
    }

    let exact = Recipe::named(&format!("exact_{fold}"), task.options.input);
    let (listed, outputs) = (doubts.len() as u64, plan::count(task.kept));
    if doubts.len() > MAX_LISTED_DOUBTS || listed * LONE_OUTPUT_COST > outputs {
        // SAFETY: the caller's contract.
        unsafe { walk::run(exact, isa, task, &output) }?;
        return Ok(outputs);
    }
    for place in doubts {
        let input = task.input.wrapping_offset(place.data as isize);
        // SAFETY: this is one output of the caller's task.
        unsafe {
            walk::run(
                exact,
                isa,
                &Task { input, kept: &[], first_output: place.tag, ..*task },
                &output,
            )
        }?;
    }
    Ok(listed)
}
