//! How a task is cut into tiles of outputs, and each tile into rows. Only the shape decides.

use warpfold_kernels::index::{Axis, Offset};

use crate::Task;
use crate::lanes::{LANES, MAX_RUN};
use crate::recipe::Recipe;
use crate::table::{Table, count, locate};

/// Shorter runs are cheaper to transpose than to join the lanes of.
const MIN_RUN: u64 = 64;
/// With no more elements than this in all, runs of any length cost less than setting lanes up.
const TINY: u64 = 64;
/// The values of a run stay in the L1 cache.
const RUN_BYTES: usize = 1 << 14;
/// Elements in one row of a tile of runs, which spread the cost of starting the tile.
const RUN_TILE: u64 = 1 << 14;
/// The widest row: long enough to stream from memory, with lanes that still fit in cache.
const MAX_WIDTH: u64 = 1024;
/// The widest row whose elements lie apart, and so take a cache line each.
const MAX_GATHERED_WIDTH: u64 = 256;
/// Rows this wide are worth a call of their own.
const GOOD_WIDTH: u64 = 64;
/// With fewer rows, gathering elements costs less than giving them lanes that must be merged.
const MIN_DEPTH: u64 = 32;
/// With this many rows, merging lanes costs next to nothing.
const GOOD_DEPTH: u64 = 256;
/// Reduced elements are split until there are this many jobs, which also bounds the saved states.
pub const TARGET_JOBS: u64 = 128;
/// Elements that are worth handing to another thread.
pub const GRAIN: u64 = 1 << 17;

/// What a row of a tile is.
pub enum Direction {
    /// For each output, a run of elements this far apart.
    Along(Offset),
    /// One element for each lane.
    Across(LaneMap),
}

/// The lanes of a row. Several may belong to one output.
pub struct LaneMap {
    /// Each one's bytes and position from the row's first element.
    pub elements: Table,
    /// As an index, which of the tile's outputs each belongs to.
    pub slots: Table,
    /// Whether each output has just one lane.
    pub is_one_to_one: bool,
}

/// Rows of one width. What is left over when an axis is cut gets a second pass.
pub struct Pass {
    /// The first row.
    pub origin: Offset,
    /// The axes that rows count through.
    pub rows: Vec<Axis>,
    /// Elements in a run, or lanes in a full tile.
    pub width: usize,
}

/// The cut of one task.
pub struct Plan {
    /// What a row is.
    pub direction: Direction,
    /// The outputs of a full tile, from its first.
    pub outputs: Table,
    /// Together, every reduced element.
    pub passes: Vec<Pass>,
    /// Jobs that share each tile's rows.
    pub parts: u64,
    /// The axes that tiles count through. Only the first can end in a partial tile.
    pub tiles: Vec<Axis>,
    outputs_in_last: usize,
}

/// Whether the innermost reduced axis is where memory runs. A broadcast axis says nothing of that.
pub fn has_runs(task: &Task) -> bool {
    let stride = |axes: &[Axis]| axes.first().map_or(u64::MAX, memory_order);
    stride(task.reduced) <= stride(task.kept)
}

/// Sorts by stride, with broadcast axes last, as a task does.
pub fn memory_order(axis: &Axis) -> u64 {
    axis.step.data.unsigned_abs().wrapping_sub(1)
}

/// `take` of an axis's coordinates, or a few less if that fills whole sets of `lanes`.
fn trimmed(take: u64, axis: &Axis, lanes: u64) -> u64 {
    match take {
        _ if take >= axis.extent => axis.extent,
        _ if take > lanes => take - take % lanes,
        _ => take.max(1),
    }
}

/// How many coordinates of each axis lie within one row. At most one axis of each kind is cut.
struct Takes {
    kept: Vec<u64>,
    reduced: Vec<u64>,
}

impl Takes {
    fn none(task: &Task) -> Self {
        Self { kept: vec![1; task.kept.len()], reduced: vec![1; task.reduced.len()] }
    }

    fn along(task: &Task, longest: u64) -> Self {
        let (mut takes, run) = (Self::none(task), task.reduced[0].extent);
        takes.reduced[0] = run.div_ceil(task.parts.unwrap_or(1).max(1).into()).min(longest);
        let mut room = RUN_TILE / run;
        for (take, axis) in takes.kept.iter_mut().zip(task.kept) {
            *take = room.clamp(1, axis.extent);
            room /= axis.extent;
        }
        takes
    }

    /// Takes axes in memory order, so that rows are contiguous where they can be.
    fn across(task: &Task, recipe: &Recipe) -> (Self, LaneMap) {
        let (size, lanes) = (recipe.element_size as u64, recipe.lanes as u64);
        let (widest, good_depth) = (recipe.scaled(MAX_WIDTH), recipe.scaled(GOOD_DEPTH));
        let kept = task.kept.iter().enumerate().map(|(index, axis)| (true, index, axis));
        let reduced = task.reduced.iter().enumerate().map(|(index, axis)| (false, index, axis));
        let mut order: Vec<_> = kept.chain(reduced).collect();
        // A tile lists its outputs in the task's order.
        order.sort_by_key(|(.., axis)| memory_order(axis));

        let (mut takes, mut elements, mut slots) = (Self::none(task), Table::new(), Table::new());
        let (mut width, mut outputs, mut depth) = (1, 1, count(task.reduced));
        let mut is_contiguous = true;
        for (is_kept, index, axis) in order {
            let continues = is_contiguous && axis.step.data as u64 == width * size;
            let room = if continues { widest } else { MAX_GATHERED_WIDTH } / width;
            if !continues && is_contiguous && width >= GOOD_WIDTH {
                break;
            }
            let take = if is_kept || (axis.extent <= room && depth / axis.extent >= MIN_DEPTH) {
                trimmed(room, axis, lanes)
            } else {
                let needed = (depth / MIN_DEPTH).min(GOOD_WIDTH.div_ceil(width));
                let take = trimmed(needed.max(depth / good_depth).min(room), axis, lanes);
                if take == 1 || take * width < LANES as u64 {
                    continue;
                }
                take
            };
            let (position, slot) = if is_kept { (0, outputs as i64) } else { (axis.step.index, 0) };
            elements.extend(take, Offset { data: axis.step.data, index: position });
            slots.extend(take, Offset { data: 0, index: slot });
            if is_kept {
                (takes.kept[index], outputs) = (take, outputs * take);
            } else {
                (takes.reduced[index], depth) = (take, depth / take);
            }
            (width, is_contiguous) = (width * take, continues);
            // A cut axis is the last, so a partial row is a prefix of a full one.
            if take < axis.extent {
                break;
            }
        }
        (takes, LaneMap { elements, slots, is_one_to_one: width == outputs })
    }
}

fn passes(task: &Task, takes: &[u64], width: usize) -> Vec<Pass> {
    let origin = Offset { data: 0, index: task.first_position };
    let cuts = || task.reduced.iter().zip(takes.iter().copied());
    let rows_without = |left_out: Option<usize>| {
        cuts()
            .enumerate()
            .filter(|&(index, (axis, take))| Some(index) != left_out && axis.extent / take > 1)
            .map(|(_, (axis, take))| Axis {
                extent: axis.extent / take,
                step: axis.step.times(take),
            })
            .collect()
    };
    let mut passes = vec![Pass { origin, rows: rows_without(None), width }];
    if let Some(index) = cuts().position(|(axis, take)| axis.extent % take != 0) {
        let (axis, take) = (task.reduced[index], takes[index]);
        let rest = axis.extent % take;
        passes.push(Pass {
            origin: origin + axis.step.times(axis.extent - rest),
            rows: rows_without(Some(index)),
            width: width / take as usize * rest as usize,
        });
    }
    passes
}

impl Plan {
    /// Plans `task`.
    pub fn new(task: &Task, recipe: &Recipe) -> Self {
        let is_tiny = count(task.kept).saturating_mul(count(task.reduced)) <= TINY;
        let run =
            task.reduced.first().filter(|run| is_tiny || (run.extent >= MIN_RUN && has_runs(task)));
        let (takes, direction, width, depth_per_part) = if let Some(run) = run {
            let takes = Takes::along(task, MAX_RUN.min(RUN_BYTES / recipe.value_size) as u64);
            let width = takes.reduced[0] as usize;
            (takes, Direction::Along(run.step), width, 1)
        } else {
            let (takes, lanes) = Takes::across(task, recipe);
            let width = lanes.slots.len;
            (takes, Direction::Across(lanes), width, recipe.scaled(GOOD_DEPTH))
        };

        let (mut outputs, mut tiles) = (Table::new(), Vec::new());
        for (axis, &take) in task.kept.iter().zip(&takes.kept) {
            outputs.extend(take, axis.step);
            if take < axis.extent {
                tiles
                    .push(Axis { extent: axis.extent.div_ceil(take), step: axis.step.times(take) });
            }
        }
        let line = count(task.kept) / count(tiles.get(1..).unwrap_or_default());
        let outputs_in_last = ((line - 1) % outputs.len as u64 + 1) as usize;

        let passes = passes(task, &takes.reduced, width);
        let depth = count(&passes[0].rows);
        let parts = task.parts.map(u64::from).unwrap_or_else(|| {
            let worthwhile = outputs.len as u64 * count(task.reduced) / recipe.scaled(GRAIN);
            TARGET_JOBS.div_ceil(count(&tiles)).min(worthwhile).min(depth / depth_per_part)
        });
        Self { direction, outputs, passes, parts: parts.clamp(1, depth), tiles, outputs_in_last }
    }

    /// The first output of tile `index`, from the task's first, and how many the tile has.
    pub fn tile(&self, index: u64) -> (Offset, usize) {
        let is_last = self.tiles.first().is_none_or(|line| (index + 1).is_multiple_of(line.extent));
        let len = if is_last { self.outputs_in_last } else { self.outputs.len };
        (locate(&self.tiles, index), len)
    }
}
