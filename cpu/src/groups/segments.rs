//! Segments between offsets. A long one is a reduction of its own, and short ones are taken a window
//! at a time. It does not matter how they are shared out.

use std::ops::Range;

use warpfold_kernels::fold::Count;
use warpfold_kernels::index::{Axis, Offset};

use super::Job;
use super::short::{Short, Window};
use crate::lanes::MAX_DEPTH;
use crate::plan::GRAIN;
use crate::{Stopped, Task, reduce_with};

/// A long segment has at least this many rows and elements, which pay for planning it. In two
/// columns, a shorter one fits in whole lanes.
const LONG_ROWS: u64 = 16;
const LONG_ELEMENTS: u64 = 2 * MAX_DEPTH as u64;
/// Runs need no plan, so a segment of those is long only with this many elements.
const LONG_RUNS: u64 = 1 << 16;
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
    if !has_short {
        return Ok(recomputed);
    }
    let (window, tiles) = (Window::new(job, segments.start, &offsets, long), job.tiles());
    let share = tiles.div_ceil(work.div_ceil(GRAIN));
    let shares = job.each(tiles.div_ceil(share) as usize, &|number| {
        let (mut short, first) = (Short::new(job, &window), number as u64 * share);
        let tiles = first..tiles.min(first + share);
        tiles.map(|tile| short.reduce(tile)).sum::<Result<u64, _>>()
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
