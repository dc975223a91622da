//! The CPU device behind warpfold.
//!
//! A plan cuts the work by shape alone, so results depend on neither the thread count nor the
//! instruction set. A walker, which knows nothing of ops, hands widened elements to a folder, which
//! knows nothing of strides and keeps lanes of a fold side by side. Groups of rows that are too
//! scattered for lanes go into a table of cells.

mod buffer;
mod cells;
mod float_mode;
mod folder;
mod gather;
mod groups;
mod isa;
mod lanes;
mod lossless;
mod output;
mod pairs;
mod plan;
mod recipe;
mod select;
mod table;
#[cfg(test)]
mod tests;
mod tuned;
mod walk;
mod widen;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use warpfold_kernels::fold::Count;
use warpfold_kernels::index::Axis;
use warpfold_kernels::options::Options;

pub use crate::float_mode::in_default_float_mode;
pub use crate::groups::{GroupTask, Integers, reduce_groups};
use crate::isa::Isa;
pub use crate::lossless::Lossless;
use crate::output::{Output, Results};
pub use crate::pairs::{Operand, PairFolder, PairTask};
pub use crate::recipe::{OnCpu, plain};
pub use crate::select::{Elements, Passes, Selection, select};
pub use crate::tuned::BuiltIn;
pub use crate::widen::Widen;

/// Roughly how many outputs can be recomputed together for the price of one alone, if its elements
/// lie apart. One whose elements are in runs costs no more alone.
const LONE_OUTPUT_COST: u64 = 8;
/// With more outputs in doubt than this, all are recomputed.
const MAX_LISTED_DOUBTS: u64 = 1 << 20;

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

impl Stopped {
    /// Fails once a task's `stop` flag is set.
    fn check(stop: Option<&AtomicBool>) -> Result<(), Self> {
        if stop.is_some_and(|stop| stop.load(Ordering::Relaxed)) { Err(Self) } else { Ok(()) }
    }
}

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
    let results = Results::new(output);
    // SAFETY: the caller's contract.
    in_default_float_mode(|| unsafe { reduce_with(Isa::best(), [fold, exact], task, results) })
}

/// # Safety
/// As [`reduce`], and no other thread may write the task's outputs.
unsafe fn reduce_with(
    isa: Isa,
    [fold, exact]: [&OnCpu; 2],
    task: &Task,
    results: Results,
) -> Result<u64, Stopped> {
    let (doubts, outputs) = (Mutex::default(), table::count(task.kept));
    let worth_listing = (outputs / if plan::has_runs(task) { 1 } else { LONE_OUTPUT_COST })
        .min(MAX_LISTED_DOUBTS) as usize;
    let output = Output::new(results, task.count, &doubts, worth_listing + 1);
    // SAFETY: the caller's contract.
    unsafe { walk::run(fold.recipe(task.options.input), isa, task, None, &output) }?;
    let take_doubts =
        || std::mem::take(&mut *doubts.lock().unwrap_or_else(PoisonError::into_inner));
    let doubts = take_doubts();
    if doubts.is_empty() {
        return Ok(0);
    }

    let (exact, alone) = (exact.recipe(task.options.input), Task { kept: &[], ..*task });
    let listed = (doubts.len() <= worth_listing).then_some(&doubts[..]);
    // SAFETY: the caller's contract; each doubt is another of the task's outputs.
    unsafe {
        walk::run(exact, isa, if listed.is_some() { &alone } else { task }, listed, &output)
    }?;
    assert!(take_doubts().is_empty(), "a fold's `finish` gave `None`, and so did its `Exact`");
    Ok(listed.map_or(outputs, |listed| listed.len() as u64))
}
