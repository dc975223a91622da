//! Runs a plan: reads the input and feeds a folder. Nothing here is generic over the fold.

use rayon::prelude::*;
use warpfold_kernels::fold::Positions;
use warpfold_kernels::index::Offset;

use crate::buffer::Buffer;
use crate::folder::{Folder, Panel};
use crate::gather::{PANEL_PITCH, Scattered};
use crate::isa::{Isa, prefetch};
use crate::lanes::{Ahead, GROUP, MAX_DEPTH};
use crate::output::{Output, Places};
use crate::plan::{Direction, GRAIN, LaneMap, Plan};
use crate::recipe::Recipe;
use crate::table::{count, list};
use crate::{Stopped, Task, in_default_float_mode};

/// Bytes by which prefetching leads along a run that is read in place.
pub const RUN_LEAD: usize = 4096;
/// Likewise along each row of a group.
const ROW_LEAD: usize = 1024;
/// With up to this many rows, the whole of the next tile is prefetched while one is gathered.
const SHALLOW: usize = 64;

/// What every thread of one reduction reads.
struct Job<'a> {
    task: &'a Task<'a>,
    /// Where the tiles are, if not where the plan has them.
    listed: Option<&'a [Offset]>,
    plan: Plan,
    recipe: Recipe,
    isa: Isa,
    /// Whether a row's elements lie side by side.
    is_contiguous: bool,
    /// Whether they are also aligned values already.
    is_in_place: bool,
    /// Whether each lane takes the whole of one output, and so need not be settled.
    has_whole_lanes: bool,
    /// Whether a tile's outputs follow one another in the result.
    has_consecutive_outputs: bool,
    /// Where a row's elements are, if they lie apart.
    scattered: Vec<i64>,
}

// SAFETY: the input is only read, and by the contract of `run` nothing writes it.
unsafe impl Sync for Job<'_> {}

/// Reduces `task` into `output`. If places are `listed`, the task has one output, and is done at each.
///
/// # Safety
/// As [`reduce`](crate::reduce). Every other `unsafe` block in this file rests on it.
pub unsafe fn run(
    recipe: Recipe,
    isa: Isa,
    task: &Task,
    listed: Option<&[Offset]>,
    output: &Output,
) -> Result<(), Stopped> {
    let job = Job::new(recipe, isa, task, listed);
    let tiles = listed.map_or(count(&job.plan.tiles) as usize, <[_]>::len);
    let outputs = listed.map_or(count(task.kept), |listed| listed.len() as u64);
    let (elements, parts) = (outputs.saturating_mul(count(task.reduced)), job.plan.parts as usize);
    let is_small = elements < recipe.scaled(2 * GRAIN);
    let finish = |walker: &mut Walker, tile: usize| {
        // SAFETY: each tile is finished once, and has outputs of its own.
        unsafe { walker.folder.tile().finish(job.places(tile), output) }
    };

    if parts == 1 {
        let whole = |walker: &mut Walker, tile| {
            walker.fold(tile, 0)?;
            match &job.plan.direction {
                // SAFETY: as in `finish`.
                Direction::Across(map) if job.has_whole_lanes => unsafe {
                    walker.folder.finish_lanes(&walker.rows, map, job.places(tile), output)
                },
                _ => finish(walker, tile),
            }
            Ok(())
        };
        if is_small {
            let mut walker = Walker::new(&job);
            return (0..tiles).try_for_each(|tile| whole(&mut walker, tile));
        }
        let grain = recipe.scaled(GRAIN).div_ceil(elements / tiles as u64) as usize;
        let tiles = (0..tiles).into_par_iter().with_min_len(grain);
        return tiles.try_for_each_init(
            || Walker::new(&job),
            |walker, tile| in_default_float_mode(|| whole(walker, tile)),
        );
    }

    let save = |walker: &mut Walker, index: usize| {
        walker.fold(index / parts, (index % parts) as u64)?;
        Ok(walker.folder.tile().save())
    };
    let mut walker = Walker::new(&job);
    let saved: Result<Vec<_>, _> = if is_small {
        (0..tiles * parts).map(|index| save(&mut walker, index)).collect()
    } else {
        let save = |walker: &mut Walker, index| in_default_float_mode(|| save(walker, index));
        (0..tiles * parts).into_par_iter().map_init(|| Walker::new(&job), save).collect()
    };
    for (tile, saved) in saved?.chunks(parts).enumerate() {
        walker.folder.tile().start(job.places(tile).len);
        saved.iter().for_each(|states| walker.folder.tile().merge(states));
        finish(&mut walker, tile);
    }
    Ok(())
}

impl<'a> Job<'a> {
    fn new(recipe: Recipe, isa: Isa, task: &'a Task, listed: Option<&'a [Offset]>) -> Self {
        let (plan, size) = (Plan::new(task, &recipe), recipe.element_size as i64);
        let is_contiguous = match &plan.direction {
            Direction::Along(step) => step.data == size,
            Direction::Across(lanes) => lanes.elements.steps_by(size, |offset| offset.data),
        };
        let scattered = (0..if is_contiguous { 0 } else { plan.passes[0].width })
            .map(|index| match &plan.direction {
                Direction::Along(step) => step.data * index as i64,
                Direction::Across(lanes) => lanes.elements.get(index).data,
            })
            .collect();
        let steps = task.kept.iter().chain(task.reduced).map(|axis| &axis.step);
        let is_aligned = task.input.addr().is_multiple_of(recipe.element_size)
            && steps.chain(listed.unwrap_or_default()).all(|offset| offset.data % size == 0);
        let is_in_place = is_contiguous && is_aligned && recipe.is_native;
        let has_whole_lanes = matches!(&plan.direction, Direction::Across(map) if map.is_one_to_one)
            && plan.parts == 1
            && count(task.reduced) <= MAX_DEPTH as u64;
        let has_consecutive_outputs = plan.outputs.steps_by(1, |offset| offset.index);
        Self {
            task,
            listed,
            plan,
            recipe,
            isa,
            is_contiguous,
            is_in_place,
            has_whole_lanes,
            has_consecutive_outputs,
            scattered,
        }
    }

    fn places(&self, tile: usize) -> Places<'_> {
        let (origin, len) = match self.listed {
            Some(listed) => (listed[tile], 1),
            None => {
                let (origin, len) = self.plan.tile(tile as u64);
                (origin + Offset { data: 0, index: self.task.first_output }, len)
            }
        };
        Places {
            origin,
            offsets: &self.plan.outputs,
            len,
            are_consecutive: self.has_consecutive_outputs,
        }
    }

    fn address(&self, offset: i64) -> *const u8 {
        self.task.input.wrapping_offset(offset as isize)
    }
}

/// One thread's scratch memory.
struct Walker<'a> {
    job: &'a Job<'a>,
    folder: Box<dyn Folder>,
    rows: Vec<Offset>,
    buffer: Buffer,
    /// Where the run in the buffer is from, and its length: a broadcast view repeats it.
    copied_run: (*const u8, usize),
}

impl<'a> Walker<'a> {
    fn new(job: &'a Job) -> Self {
        let width = job.plan.passes[0].width;
        let value_bytes = match job.plan.direction {
            Direction::Along(_) if job.is_in_place => 0,
            Direction::Along(_) => width * job.recipe.value_size,
            Direction::Across(_) => {
                let depth = count(&job.plan.passes[0].rows).min(GROUP as u64);
                depth as usize * PANEL_PITCH
            }
        };
        let (dtype, gathers) = (job.task.options.input, !job.is_contiguous);
        Self {
            job,
            folder: (job.recipe.folder)(job.task.options, job.isa),
            rows: Vec::new(),
            buffer: Buffer::new(job.recipe.values(), dtype, job.isa, value_bytes, gathers),
            copied_run: (std::ptr::null(), 0),
        }
    }

    /// Leaves in the folder the states of one part through one tile.
    fn fold(&mut self, tile: usize, part: u64) -> Result<(), Stopped> {
        let (plan, places) = (&self.job.plan, self.job.places(tile));
        let mut rows = std::mem::take(&mut self.rows);
        self.folder.tile().start(places.len);
        for pass in &plan.passes {
            let depth = u128::from(count(&pass.rows));
            let boundary = |part: u64| (depth * u128::from(part) / u128::from(plan.parts)) as u64;
            let origin = pass.origin + Offset { data: places.origin.data, index: 0 };
            let end = boundary(part + 1);
            for start in (boundary(part)..end).step_by(MAX_DEPTH) {
                Stopped::check(self.job.task.stop)?;
                rows.clear();
                list(&pass.rows, origin, start..end.min(start + MAX_DEPTH as u64), &mut rows);
                match &plan.direction {
                    Direction::Along(step) => self.along(&rows, places, pass.width, *step),
                    Direction::Across(lanes) => {
                        // Lanes give a tie to the earlier row.
                        rows.sort_by_key(|row| row.index);
                        let width = pass.width * places.len / plan.outputs.len;
                        self.across(&rows, lanes, width);
                    }
                }
            }
        }
        self.rows = rows;
        Ok(())
    }

    fn along(&mut self, rows: &[Offset], places: Places, len: usize, step: Offset) {
        let job = self.job;
        // Runs mostly follow one another in memory, and one that is copied is read all at once.
        let lead = RUN_LEAD.max(if job.is_in_place { 0 } else { len * step.data as usize });
        for row in rows {
            for slot in 0..places.len {
                let start = job.address(row.data + places.offsets.get(slot).data);
                let (ahead, positions) =
                    (start.wrapping_add(lead), Positions { first: row.index, step: step.index });
                // SAFETY: this run is in the view, and `new` made room for it.
                unsafe {
                    let values = if job.is_in_place {
                        start
                    } else if std::mem::replace(&mut self.copied_run, (start, len)) == (start, len)
                    {
                        self.buffer.first_row()
                    } else if job.is_contiguous {
                        self.buffer.widen(start, len, 0)
                    } else {
                        self.buffer.gather(Scattered {
                            rows: &[start],
                            offsets: &job.scattered[..len],
                            ahead,
                        })[0]
                    };
                    let ahead = Ahead { start: ahead, pace: job.recipe.element_size };
                    self.folder.along(slot, values, len, positions, &ahead);
                }
            }
        }
    }

    fn across(&mut self, rows: &[Offset], map: &LaneMap, width: usize) {
        let job = self.job;
        let next_tile = job.plan.tiles.first().map_or(0, |axis| axis.step.data);
        for first_row in (0..rows.len()).step_by(GROUP) {
            let group = &rows[first_row..rows.len().min(first_row + GROUP)];
            let (mut starts, mut ahead) = ([job.task.input; GROUP], [job.task.input; GROUP]);
            for (index, row) in group.iter().enumerate() {
                starts[index] = job.address(row.data);
                ahead[index] = job.address(match rows.get(first_row + GROUP + index) {
                    _ if !job.is_contiguous && rows.len() <= SHALLOW => row.data + next_tile,
                    Some(next) => next.data,
                    None => rows[index].data + next_tile,
                });
            }
            let rows = &starts[..group.len()];
            let panel =
                Panel { rows, ahead: &ahead, first_row, lanes: 0..width, offsets: group, map };
            // A folder reads whole sets of lanes, so the last few go through the padded buffer.
            let in_place = if job.is_in_place { width - width % job.recipe.lanes } else { 0 };
            self.take_in_place(&panel, in_place);
            self.take_copied(&panel, in_place);
        }
        if !job.has_whole_lanes {
            self.folder.settle(rows, map, width);
        }
    }

    /// Takes the lanes before `end` of a panel of the input.
    fn take_in_place(&mut self, panel: &Panel, end: usize) {
        let size = self.job.recipe.element_size;
        let chunk = ROW_LEAD >> size.ilog2();
        for first in (0..).map(|index| index * chunk).take_while(|&first| first < end) {
            let lanes = first..end.min(first + chunk);
            let (mut starts, mut ahead) = (*panel.ahead, *panel.ahead);
            for (index, row) in panel.rows.iter().enumerate() {
                starts[index] = row.wrapping_add(first * size);
                if lanes.end < end {
                    ahead[index] = starts[index].wrapping_add(ROW_LEAD);
                } else if lanes.len() < end {
                    // The last lanes may be too few to fetch the next group's first.
                    let covered = lanes.len() * size;
                    prefetch(ahead[index].wrapping_add(covered), ROW_LEAD - covered);
                }
            }
            let rows = &starts[..panel.rows.len()];
            // SAFETY: each row starts with that many aligned values, in whole sets.
            unsafe { self.folder.across(Panel { rows, ahead: &ahead, lanes, ..*panel }) };
        }
    }

    /// Takes the lanes from `start` on of a panel of the input.
    fn take_copied(&mut self, panel: &Panel, start: usize) {
        let (size, chunk) = (self.job.recipe.element_size, self.buffer.width);
        for first in (start..panel.lanes.end).step_by(chunk) {
            let (lanes, mut values) = (first..panel.lanes.end.min(first + chunk), *panel.ahead);
            // SAFETY: these lanes are in the view, and `new` made room for a group. Past them, a
            // row of the buffer holds zeros or earlier values.
            unsafe {
                if self.job.is_contiguous {
                    for (index, row) in panel.rows.iter().enumerate() {
                        prefetch(panel.ahead[index].wrapping_add(first * size), lanes.len() * size);
                        values[index] =
                            self.buffer.widen(row.add(first * size), lanes.len(), index);
                    }
                } else {
                    let (offsets, ahead) = (&self.job.scattered[lanes.clone()], panel.ahead[0]);
                    values = self.buffer.gather(Scattered { rows: panel.rows, offsets, ahead });
                }
                let rows = &values[..panel.rows.len()];
                self.folder.across(Panel { rows, ahead: &values, lanes, ..*panel });
            }
        }
    }
}
