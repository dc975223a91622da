//! Runs a plan: reads the input and feeds a folder. Nothing here is generic over the fold.

use std::ops::Range;

use rayon::prelude::*;
use warpfold_kernels::fold::Ranks;
use warpfold_kernels::index::Offset;

use crate::Task;
use crate::folder::{Folder, Panel};
use crate::isa::{Isa, LINE, prefetch};
use crate::lanes::{GROUP, LANES, MAX_DEPTH};
use crate::output::{Output, Places};
use crate::plan::{Direction, GRAIN, LaneMap, Plan, count, list};
use crate::recipe::Recipe;
use crate::widen::{Stretch, gather};

/// Bytes in a row of a widened panel. A group of them fills half of a small L1 cache.
const PANEL_ROW: usize = 2048;
/// A line more, so that the rows fall in different cache sets.
const PANEL_PITCH: usize = PANEL_ROW + LINE;

/// What every thread of one reduction reads.
struct Job<'a> {
    task: &'a Task<'a>,
    plan: Plan,
    recipe: Recipe,
    isa: Isa,
    /// Whether a row's elements lie side by side.
    is_contiguous: bool,
    /// Whether they are also aligned values already.
    is_in_place: bool,
    /// Where a run's elements are, if they lie apart.
    run_offsets: Vec<i64>,
}

// SAFETY: the input is only read, and by the contract of `run` nothing writes it.
unsafe impl Sync for Job<'_> {}

/// Reduces `task` into `output`.
///
/// # Safety
/// As [`reduce`](crate::reduce). Every other `unsafe` block in this file rests on it.
pub unsafe fn run(recipe: Recipe, isa: Isa, task: &Task, output: &Output) {
    let job = Job::new(recipe, isa, task);
    let (tiles, ways) = (count(&job.plan.tiles) as usize, job.plan.ways as usize);
    let elements = count(task.kept).saturating_mul(count(task.reduced));
    let is_small = elements < 2 * GRAIN;
    let finish = |walker: &mut Walker, tile: usize| {
        // SAFETY: each tile is finished once, and has outputs of its own.
        unsafe { walker.folder.finish(job.places(tile), output) }
    };

    if ways == 1 {
        let whole = |walker: &mut Walker, tile| {
            walker.fold(tile, 0);
            finish(walker, tile);
        };
        if is_small {
            let mut walker = Walker::new(&job);
            return (0..tiles).for_each(|tile| whole(&mut walker, tile));
        }
        let grain = GRAIN.div_ceil(elements / tiles as u64) as usize;
        let tiles = (0..tiles).into_par_iter().with_min_len(grain);
        return tiles.for_each_init(|| Walker::new(&job), whole);
    }

    let part = |walker: &mut Walker, index: usize| {
        walker.fold(index / ways, (index % ways) as u64);
        walker.folder.save()
    };
    let mut walker = Walker::new(&job);
    let parts: Vec<_> = if is_small {
        (0..tiles * ways).map(|index| part(&mut walker, index)).collect()
    } else {
        (0..tiles * ways).into_par_iter().map_init(|| Walker::new(&job), part).collect()
    };
    for (tile, parts) in parts.chunks(ways).enumerate() {
        walker.folder.start(job.places(tile).offsets.len());
        parts.iter().for_each(|part| walker.folder.merge(part));
        finish(&mut walker, tile);
    }
}

impl<'a> Job<'a> {
    fn new(recipe: Recipe, isa: Isa, task: &'a Task) -> Self {
        let (plan, size) = (Plan::new(task, recipe.element_size), recipe.element_size as i64);
        let mut run_offsets = Vec::new();
        let is_contiguous = match &plan.direction {
            Direction::Along(step) if step.data == size => true,
            Direction::Along(step) => {
                run_offsets.extend((0..plan.passes[0].width as i64).map(|index| index * step.data));
                false
            }
            Direction::Across(lanes) => {
                lanes.offsets.iter().zip(0..).all(|(&offset, index)| offset == index * size)
            }
        };
        let is_aligned = task.input.addr().is_multiple_of(recipe.element_size)
            && task.kept.iter().chain(task.reduced).all(|axis| axis.step.data % size == 0);
        let is_in_place = is_contiguous && is_aligned && recipe.element_size == recipe.value_size;
        Self { task, plan, recipe, isa, is_contiguous, is_in_place, run_offsets }
    }

    fn places(&self, tile: usize) -> Places<'_> {
        let (origin, offsets) = self.plan.tile(tile as u64);
        Places { origin: origin + Offset { data: 0, tag: self.task.first_output }, offsets }
    }

    fn address(&self, offset: i64) -> *const u8 {
        self.task.input.wrapping_offset(offset as isize)
    }
}

/// A cache line of scratch memory.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([u8; LINE]);

/// One thread's scratch memory.
struct Walker<'a> {
    job: &'a Job<'a>,
    folder: Box<dyn Folder>,
    rows: Vec<Offset>,
    gathered: Vec<Line>,
    values: Vec<Line>,
}

impl<'a> Walker<'a> {
    fn new(job: &'a Job) -> Self {
        let width = job.plan.passes[0].width;
        let value_bytes = match job.plan.direction {
            Direction::Along(_) if job.is_in_place => 0,
            Direction::Along(_) => width * job.recipe.value_size,
            Direction::Across(_) => GROUP * PANEL_PITCH,
        };
        let gathered_bytes = if job.is_contiguous { 0 } else { width * job.recipe.element_size };
        let lines = |bytes: usize| vec![Line([0; LINE]); bytes.div_ceil(LINE)];
        Self {
            job,
            folder: (job.recipe.folder)(job.task.options, job.isa),
            rows: Vec::new(),
            gathered: lines(gathered_bytes),
            values: lines(value_bytes),
        }
    }

    /// Leaves in the folder the states of one way through one tile.
    fn fold(&mut self, tile: usize, way: u64) {
        let (plan, places) = (&self.job.plan, self.job.places(tile));
        let mut rows = std::mem::take(&mut self.rows);
        self.folder.start(places.offsets.len());
        for pass in &plan.passes {
            let depth = u128::from(count(&pass.rows));
            let boundary = |way: u64| (depth * u128::from(way) / u128::from(plan.ways)) as u64;
            let origin = pass.origin + Offset { data: places.origin.data, tag: 0 };
            let end = boundary(way + 1);
            for start in (boundary(way)..end).step_by(MAX_DEPTH) {
                rows.clear();
                list(&pass.rows, origin, start..end.min(start + MAX_DEPTH as u64), &mut rows);
                match &plan.direction {
                    Direction::Along(step) => self.along(&rows, places.offsets, pass.width, *step),
                    Direction::Across(lanes) => {
                        // Lanes give a tie to the earlier row.
                        rows.sort_by_key(|row| row.tag);
                        let width = pass.width * places.offsets.len() / plan.outputs.len();
                        self.across(&rows, lanes, width);
                    }
                }
            }
        }
        self.rows = rows;
    }

    fn along(&mut self, rows: &[Offset], outputs: &[Offset], len: usize, step: Offset) {
        let job = self.job;
        for row in rows {
            for (slot, output) in outputs.iter().enumerate() {
                let mut values = job.address(row.data + output.data);
                // Runs mostly follow one another in memory.
                let ahead = values.wrapping_add((len * job.recipe.element_size).max(PANEL_ROW));
                if !job.is_in_place {
                    // SAFETY: this run is in the view, and `new` made room for it.
                    values = unsafe { self.load(values, &job.run_offsets, 0..len, 0) };
                }
                let ranks = Ranks { first: row.tag, step: step.tag };
                // SAFETY: these are `len` aligned values.
                unsafe { self.folder.along(slot, values, len, ranks, ahead) };
            }
        }
    }

    fn across(&mut self, rows: &[Offset], lanes: &LaneMap, width: usize) {
        let (job, size) = (self.job, self.job.recipe.element_size);
        // A folder reads whole sets of lanes, so the last few go through the padded buffer.
        let in_place = if job.is_in_place { width - width % LANES } else { 0 };
        let chunk = PANEL_ROW / job.recipe.value_size;
        for first_row in (0..rows.len()).step_by(GROUP) {
            let group = &rows[first_row..rows.len().min(first_row + GROUP)];
            let (mut starts, mut ahead) = ([job.task.input; GROUP], [job.task.input; GROUP]);
            for (index, row) in group.iter().enumerate() {
                starts[index] = job.address(row.data);
                ahead[index] = match rows.get(first_row + GROUP + index) {
                    Some(next) => job.address(next.data),
                    // The same row of the next tile.
                    None => job.address(
                        rows[index].data + job.plan.tiles.first().map_or(0, |axis| axis.step.data),
                    ),
                };
            }
            if in_place > 0 {
                let rows = &starts[..group.len()];
                let panel = Panel { rows, ahead: &ahead, first_row, lanes: 0..in_place };
                // SAFETY: each row starts with that many aligned values, in whole sets.
                unsafe { self.folder.across(panel) };
            }
            for first in (in_place..width).step_by(chunk) {
                let (part, mut loaded) = (first..width.min(first + chunk), starts);
                for (index, row) in loaded[..group.len()].iter_mut().enumerate() {
                    if job.is_contiguous {
                        prefetch(ahead[index].wrapping_add(first * size), part.len() * size);
                    }
                    // SAFETY: these lanes are in the view, and `new` made room for a group.
                    *row = unsafe {
                        self.load(*row, &lanes.offsets, part.clone(), index * PANEL_PITCH)
                    };
                }
                let rows = &loaded[..group.len()];
                // SAFETY: past its lanes, a row of the buffer holds zeros or earlier values.
                unsafe {
                    self.folder.across(Panel { rows, ahead: &loaded, first_row, lanes: part })
                };
            }
        }
        self.folder.settle(rows, lanes, width);
    }

    /// Widens the elements in `part` of `row` to byte `at` of the buffer, and returns their values.
    ///
    /// # Safety
    /// Those elements must be in the view, and the buffer must have room for them.
    unsafe fn load(
        &mut self,
        row: *const u8,
        offsets: &[i64],
        part: Range<usize>,
        at: usize,
    ) -> *const u8 {
        let Job { recipe, task, isa, is_contiguous, .. } = *self.job;
        let (size, count) = (recipe.element_size, part.len());
        // SAFETY: the caller's contract.
        unsafe {
            let to = self.values.as_mut_ptr().cast::<u8>().add(at);
            let from = if is_contiguous {
                row.add(part.start * size)
            } else if size == recipe.value_size {
                gather(size, row, &offsets[part], to);
                return to;
            } else {
                gather(size, row, &offsets[part], self.gathered.as_mut_ptr().cast());
                self.gathered.as_ptr().cast()
            };
            (recipe.widen)(Stretch { from, to, count }, task.options.input, isa);
            to
        }
    }
}
