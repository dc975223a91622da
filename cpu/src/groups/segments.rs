//! Segments between offsets. Neighbouring short ones share a table of cells, and a long one is a
//! reduction of its own. Each is folded whole, so it does not matter how they are shared out.

use std::ops::Range;

use warpfold_kernels::fold::Count;
use warpfold_kernels::index::{Axis, Offset};

use super::Job;
use super::feeder::{BATCH, Feeder, IN_ORDER};
use crate::plan::GRAIN;
use crate::{Stopped, Task, reduce_with};

/// A long segment has at least this many rows, and a batch of elements. Setting lanes up then pays.
const LONG: u64 = 16;
/// Slots are written this many at a time, so that short segments of any length take the same steps.
const BURST: usize = 32;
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
    let (long, mut recomputed) = (LONG.max((BATCH as u64).div_ceil(job.columns)), 0);
    let mut has_short = false;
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

/// One thread's scratch memory for short segments.
struct Short<'a> {
    job: &'a Job<'a>,
    /// Segments of this many rows are not its business.
    long: u64,
    feeder: Feeder<'a>,
    exact: Option<Feeder<'a>>,
    slots: [u32; BATCH + BURST],
}

impl<'a> Short<'a> {
    fn new(job: &'a Job, long: u64) -> Self {
        let feeder = Feeder::new(job, job.folds[0].recipe(job.task.options.input));
        Self { job, long, feeder, exact: None, slots: [0; BATCH + BURST] }
    }

    /// Reduces one `tile` of the short segments between `offsets`, of which the first is number `first`.
    fn reduce(&mut self, tile: u64, first: u64, offsets: &[u64]) -> Result<u64, Stopped> {
        let (job, mut done, mut recomputed) = (self.job, 0, 0);
        self.feeder.turn_to(tile);
        let most = BATCH / self.feeder.columns.len();
        while done + 1 < offsets.len() {
            job.check_stop()?;
            let offsets = &offsets[done..offsets.len().min(done + most + 1)];
            let (segments, rows) = self.assign_slots(offsets);
            let first = first + done as u64;
            done += segments.max(1);
            if segments == 0 {
                continue;
            }
            for slot in
                fold(job, &mut self.feeder, (first, segments), offsets[0], &self.slots[..rows])
            {
                let recipe = job.folds[1].recipe(job.task.options.input);
                let exact = self.exact.get_or_insert_with(|| Feeder::new(job, recipe));
                exact.turn_to(tile);
                let (start, end) = (offsets[slot as usize], offsets[slot as usize + 1]);
                let slots = &[0; BATCH][..end.saturating_sub(start) as usize];
                let doubts = fold(job, exact, (first + u64::from(slot), 1), start, slots);
                assert!(doubts.is_empty(), "a fold's `finish` gave `None`, and so did its `Exact`");
                recomputed += exact.columns.len() as u64;
            }
        }
        Ok(recomputed)
    }

    /// Gives a slot to each row of as many segments as make a batch, which ends before a long one.
    /// Returns how many segments and rows those are.
    fn assign_slots(&mut self, offsets: &[u64]) -> (usize, usize) {
        let (slots, long) = (&mut self.slots, self.long);
        self.job.isa.run(
            #[inline(always)]
            move || {
                let mut rows = 0;
                for (slot, ends) in offsets.windows(2).enumerate() {
                    let len = ends[1].wrapping_sub(ends[0]);
                    if len >= long || rows + len as usize > BATCH {
                        // One whose offsets fall is empty, and the next does not follow on.
                        return (slot + usize::from(ends[1] < ends[0]), rows);
                    }
                    let (mut at, end) = (rows, rows + len as usize);
                    loop {
                        slots[at..at + BURST].fill(slot as u32);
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

/// Reduces so many `segments` from number `first` on, whose rows start at `row` and have these
/// `slots`. Returns the slots in doubt.
fn fold(
    job: &Job,
    feeder: &mut Feeder,
    (first, segments): (u64, usize),
    row: u64,
    slots: &[u32],
) -> Vec<u32> {
    feeder.start(segments);
    // SAFETY: clamped offsets name the task's rows, and one thread has this tile of these segments.
    unsafe {
        feeder.feed(row, &IN_ORDER[..slots.len()], slots);
        feeder.cells.finish(&[], job.target(first, &feeder.columns))
    }
}
