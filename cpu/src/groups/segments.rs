//! Segments between offsets. Neighbouring short ones share a table of cells, a run of one column goes
//! along lanes, and a long one is a reduction of its own. It does not matter how they are shared out.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use warpfold_kernels::fold::Count;
use warpfold_kernels::index::{Axis, Offset};

use super::Job;
use super::feeder::{BATCH, Feeder, IN_ORDER};
use crate::folder::Folder;
use crate::output::{Output, Places};
use crate::plan::GRAIN;
use crate::table::Table;
use crate::{Stopped, Task, reduce_with};

/// A long segment has at least this many rows and elements, which pay for planning it.
const LONG_ROWS: u64 = 16;
const LONG_ELEMENTS: u64 = BATCH as u64;
/// Runs need no plan, so a segment of those is long only with this many elements.
const LONG_RUNS: u64 = 1 << 16;
/// Fewer rows than this cost less in a cell than in a run.
const MIN_RUN: u64 = 24;
/// Slots are written this many at a time, so that short segments of any length take the same steps.
const BURST: usize = 24;
/// Offsets that are read at once.
const WINDOW: u64 = 4096;

/// Reduces every segment. Returns how many outputs were recomputed.
pub fn run(job: &Job) -> Result<u64, Stopped> {
    halve(job, 0..job.task.groups)
}

/// Cuts `segments` in two until they are little work.
fn halve(job: &Job, segments: Range<u64>) -> Result<u64, Stopped> {
    let (task, len) = (job.task, segments.end - segments.start);
    let [start, end] = [segments.start, segments.end].map(|number| {
        let mut offset = [0];
        // SAFETY: there is an offset for each segment, and one more.
        unsafe { task.index.read_clamped(number, &mut offset, task.rows, job.isa) };
        offset[0]
    });
    let work = (end.saturating_sub(start) + len).saturating_mul(job.columns);
    if len > WINDOW || (len > 1 && work > GRAIN) {
        let cuts = [segments.start, segments.start + len / 2, segments.end];
        return Ok(job.each(2, &|half| halve(job, cuts[half]..cuts[half + 1]))?.iter().sum());
    }

    let mut offsets = vec![0; len as usize + 1];
    // SAFETY: as above.
    unsafe { task.index.read_clamped(segments.start, &mut offsets, task.rows, job.isa) };
    let elements = if job.width == 1 { LONG_RUNS } else { LONG_ELEMENTS };
    let long = LONG_ROWS.max(elements.div_ceil(job.columns));
    let (mut recomputed, mut has_short) = (0, false);
    for (segment, ends) in segments.clone().zip(offsets.windows(2)) {
        match ends[1] >= ends[0] + long {
            true => recomputed += reduce_long(job, segment, ends[0]..ends[1])?,
            false => has_short = true,
        }
    }
    let tiles = if has_short { job.tiles() } else { 0 };
    let share = job.tiles().div_ceil(work.div_ceil(GRAIN));
    let shares = job.each(tiles.div_ceil(share) as usize, &|number| {
        let (mut short, first) = (Short::new(job, long), number as u64 * share);
        let tiles = first..tiles.min(first + share);
        tiles.map(|tile| short.reduce(tile, segments.start, &offsets)).sum::<Result<u64, _>>()
    })?;
    Ok(recomputed + shares.iter().sum::<u64>())
}

fn reduce_long(job: &Job, segment: u64, rows: Range<u64>) -> Result<u64, Stopped> {
    let (task, extent) = (job.task, rows.end - rows.start);
    let (lowest, step) = match task.row_step {
        Offset { data, index } if data < 0 => (rows.end - 1, Offset { data: -data, index: -index }),
        step => (rows.start, step),
    };
    let origin = task.first_row + task.row_step.times(lowest);
    let alone = Task {
        input: task.input.wrapping_offset(origin.data as isize),
        kept: task.columns,
        reduced: &[Axis { extent, step }],
        first_output: task.first_output + segment as i64 * task.group_step,
        first_position: origin.index,
        count: Count::new(task.count.unwrap_or(extent)),
        options: task.options,
        parts: task.parts,
        stop: task.stop,
    };
    // SAFETY: the rows are the task's, and each segment has outputs of its own.
    unsafe { reduce_with(job.isa, job.folds, &alone, job.results) }
}

/// One thread's scratch memory for the segments that are not long.
struct Short<'a> {
    job: &'a Job<'a>,
    /// Rows in the shortest segment that is long, and in the shortest that is not for cells.
    long: u64,
    past_cells: u64,
    fast: Worker<'a>,
    exact: Option<Worker<'a>>,
    slots: [u32; BATCH + BURST],
}

impl<'a> Short<'a> {
    fn new(job: &'a Job, long: u64) -> Self {
        let past_cells = if job.width == 1 { long.min(MIN_RUN) } else { long };
        let (fast, slots) = (Worker::new(job, 0), [0; BATCH + BURST]);
        Self { job, long, past_cells, fast, exact: None, slots }
    }

    /// Reduces one `tile` of the segments between `offsets`, of which the first is number `first`.
    fn reduce(&mut self, tile: u64, first: u64, offsets: &[u64]) -> Result<u64, Stopped> {
        let (job, mut done, mut recomputed) = (self.job, 0, 0);
        self.fast.feeder.turn_to(tile);
        let most = BATCH / self.fast.feeder.columns.len();
        while done + 1 < offsets.len() {
            job.check_stop()?;
            let offsets = &offsets[done..offsets.len().min(done + most + 1)];
            let (first, len) = (first + done as u64, offsets[1].saturating_sub(offsets[0]));
            let (segments, doubts) = if len >= self.long {
                (1, Vec::new())
            } else if len >= self.past_cells {
                (
                    1,
                    if self.fast.fold_run(first, offsets[0]..offsets[1]) {
                        vec![]
                    } else {
                        vec![0]
                    },
                )
            } else {
                let (segments, rows) = self.assign_slots(offsets);
                (segments, self.fast.fold_cells((first, segments), offsets[0], &self.slots[..rows]))
            };
            done += segments;
            for slot in doubts {
                let exact = self.exact.get_or_insert_with(|| Worker::new(job, 1));
                exact.feeder.turn_to(tile);
                let (start, end) = (offsets[slot as usize], offsets[slot as usize + 1]);
                let (segment, len) = (first + u64::from(slot), end.saturating_sub(start));
                let is_settled = match len >= self.past_cells {
                    true => exact.fold_run(segment, start..end),
                    false => exact
                        .fold_cells((segment, 1), start, &[0; BATCH][..len as usize])
                        .is_empty(),
                };
                assert!(is_settled, "a fold's `finish` gave `None`, and so did its `Exact`");
                recomputed += exact.feeder.columns.len() as u64;
            }
        }
        Ok(recomputed)
    }

    /// Gives a slot to each row of as many segments as make a batch, which ends before one too long for it.
    /// Returns how many segments and rows those are.
    fn assign_slots(&mut self, offsets: &[u64]) -> (usize, usize) {
        let (slots, past_cells) = (&mut self.slots, self.past_cells);
        self.job.isa.run(
            #[inline(always)]
            move || {
                let mut rows = 0;
                for (slot, ends) in offsets.windows(2).enumerate() {
                    let len = ends[1].wrapping_sub(ends[0]);
                    if len >= past_cells || rows + len as usize > BATCH {
                        // One whose offsets fall is empty, and the next does not follow on.
                        return (slot + usize::from(ends[1] < ends[0]), rows);
                    }
                    let (mut at, end, burst) = (rows, rows + len as usize, [slot as u32; BURST]);
                    loop {
                        slots[at..at + BURST].copy_from_slice(&burst);
                        at += BURST;
                        if at >= end {
                            break;
                        }
                    }
                    rows = end;
                }
                (offsets.len() - 1, rows)
            },
        )
    }
}

/// One of the job's folds at work on a tile.
struct Worker<'a> {
    job: &'a Job<'a>,
    feeder: Feeder<'a>,
    folder: Box<dyn Folder>,
}

impl<'a> Worker<'a> {
    /// For the job's fast `fold`, which is 0, or its exact one.
    fn new(job: &'a Job, fold: usize) -> Self {
        let (options, recipe) = (job.task.options, job.folds[fold].recipe(job.task.options.input));
        Self { job, feeder: Feeder::new(job, recipe), folder: (recipe.folder)(options, job.isa) }
    }

    /// Reduces so many `segments` from number `first` on, whose rows start at `row` and have these
    /// `slots`. Returns the slots in doubt.
    fn fold_cells(&mut self, (first, segments): (u64, usize), row: u64, slots: &[u32]) -> Vec<u32> {
        let feeder = &mut self.feeder;
        feeder.start(segments);
        // SAFETY: clamped offsets name the task's rows, and one thread has this tile of these segments.
        unsafe {
            feeder.feed(row, &IN_ORDER[..slots.len()], slots);
            feeder.cells.finish(&[], self.job.target(first, &feeder.columns))
        }
    }

    /// Reduces a `segment` that has these `rows`, in a tile of one column. Says whether it is settled.
    fn fold_run(&mut self, segment: u64, rows: Range<u64>) -> bool {
        let (task, doubts) = (self.job.task, Mutex::default());
        let count = Count::new(task.count.unwrap_or(rows.end - rows.start));
        let origin =
            self.feeder.columns[0] + Offset { data: 0, index: task.group_step }.times(segment);
        let places = Places { origin, offsets: &Table::new(), len: 1, are_consecutive: true };
        self.folder.tile().start(1);
        // SAFETY: as in `fold_cells`.
        unsafe {
            self.feeder.feed_run(rows, &mut *self.folder);
            self.folder.tile().finish(places, &Output::new(self.job.results, count, &doubts, 1));
        }
        doubts.into_inner().unwrap_or_else(PoisonError::into_inner).is_empty()
    }
}
