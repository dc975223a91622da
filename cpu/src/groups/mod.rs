//! Reducing groups of rows, where a row is one coordinate of the reduced axis and a column is one
//! coordinate of all the others. Nothing here is generic over the fold.

mod feeder;
mod ids;
mod integers;
mod segments;
mod short;

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use rayon::prelude::*;
use warpfold_kernels::fold::Count;
use warpfold_kernels::index::{Axis, Offset};
use warpfold_kernels::options::Options;

pub use self::integers::Integers;
use crate::cells::Target;
use crate::isa::Isa;
use crate::output::{Output, Results};
use crate::plan::GRAIN;
use crate::table::{count, list};
use crate::{OnCpu, Stopped, in_default_float_mode};

/// The most columns in a tile.
const MAX_WIDTH: u64 = 256;
/// A column whose rows are nearer than the next column is read alone, if it has this many.
const LONG_COLUMN: u64 = 256;

/// One reduction of the groups of a strided view. It has a group and a column, but perhaps no rows.
pub struct GroupTask<'a> {
    /// The element with the lowest address. It may be unaligned.
    pub input: *const u8,
    /// The kept axes, as in a [`Task`](crate::Task).
    pub columns: &'a [Axis],
    /// The output of group 0 in the first column.
    pub first_output: i64,
    /// How many rows.
    pub rows: u64,
    /// Row 0 of the first column: its bytes from `input`, and its position.
    pub first_row: Offset,
    /// From one row to the next.
    pub row_step: Offset,
    /// An id for each row, or an offset for each group and one more.
    pub index: Integers,
    /// Which of those.
    pub is_by_ids: bool,
    /// How many groups: under `u32::MAX`.
    pub groups: u64,
    /// Outputs from one group to the next.
    pub group_step: i64,
    /// What the fold is told in place of each group's own count.
    pub count: Option<u64>,
    /// The bits of an empty group's first field and of its others, unless the fold's own will do.
    pub fill: Option<[u64; 2]>,
    /// For the fold.
    pub options: Options,
    /// Forces a split of the rows, for tests.
    pub parts: Option<u32>,
    /// Ends the work early once it is set.
    pub stop: Option<&'a AtomicBool>,
}

/// As [`reduce`](crate::reduce), for groups. Ids that name no group are left out, and offsets are
/// clamped to the axis.
///
/// # Safety
/// As `reduce`, and the index must be readable too. No two pairs of a group and a column may name
/// the same output. Every other `unsafe` block in this module rests on that.
pub unsafe fn reduce_groups(
    folds: [&OnCpu; 2],
    task: &GroupTask,
    output: &mut [u8],
) -> Result<u64, Stopped> {
    let columns = count(task.columns);
    let is_nearer = |axis: &Axis| task.row_step.data.abs() < axis.step.data;
    let is_alone = task.rows >= LONG_COLUMN && task.columns.first().is_some_and(is_nearer);
    let width = if is_alone { 1 } else { columns.div_ceil(columns.div_ceil(MAX_WIDTH)) };
    let is_small = task.rows.max(task.groups).saturating_mul(columns) < 2 * GRAIN;
    let (isa, results) = (Isa::best(), Results::new(output));
    let job = Job { task, folds, isa, results, columns, width, is_small };
    in_default_float_mode(|| if task.is_by_ids { ids::run(&job) } else { segments::run(&job) })
}

/// What every thread of one reduction reads.
struct Job<'a> {
    task: &'a GroupTask<'a>,
    folds: [&'a OnCpu; 2],
    isa: Isa,
    results: Results<'a>,
    columns: u64,
    /// Columns in each tile but the last.
    width: u64,
    /// Whether it is not worth a second thread.
    is_small: bool,
}

// SAFETY: the input and the index are only read, and nothing writes them.
unsafe impl Sync for Job<'_> {}

impl Job<'_> {
    fn tiles(&self) -> u64 {
        self.columns.div_ceil(self.width)
    }

    /// The columns of tile number `tile`: their bytes from the first, and their outputs in group 0.
    fn list_tile(&self, tile: u64, columns: &mut Vec<Offset>) {
        let (origin, first) =
            (Offset { data: 0, index: self.task.first_output }, tile * self.width);
        columns.clear();
        list(self.task.columns, origin, first..self.columns.min(first + self.width), columns);
    }

    fn target<'a>(&'a self, first_group: u64, columns: &'a [Offset]) -> Target<'a> {
        let GroupTask { group_step, count, fill, .. } = *self.task;
        Target {
            results: self.results,
            first_group,
            listed: None,
            group_step,
            columns,
            count,
            fill,
        }
    }

    /// Where the outputs of segments of so many `rows` go.
    fn output<'a>(&'a self, rows: u64, doubts: &'a Mutex<Vec<Offset>>) -> Output<'a> {
        Output::new(self.results, Count::new(self.task.count.unwrap_or(rows)), doubts, usize::MAX)
    }

    /// What `work` gives for each number under `len`, in order.
    fn each<T: Send>(
        &self,
        len: usize,
        work: &(dyn Fn(usize) -> Result<T, Stopped> + Sync),
    ) -> Result<Vec<T>, Stopped> {
        if self.is_small || len == 1 {
            return (0..len).map(work).collect();
        }
        let numbers = (0..len).into_par_iter().with_max_len(1);
        numbers.map(|number| in_default_float_mode(|| work(number))).collect()
    }
}
