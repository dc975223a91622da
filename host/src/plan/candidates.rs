//! One way to run the short or the columns kernel, and how it follows from a tile and a few choices.

use std::rc::Rc;

use warpfold_kernels::BLOCK;
use warpfold_kernels::collective::Team;
use warpfold_kernels::index::{Axis, Divisor};
use warpfold_kernels::kernel::per_thread::PerThread;
use warpfold_kernels::kernel::{Kind, boxes};
use warpfold_kernels::simt::WARP;

use super::banks::{conflicts, lane_offsets};
use super::geometry::{CACHE_LINE, Cover, Staging};
use super::{MAX_SHARED_BYTES, Planner, RESERVED_SHARED_BYTES, SECTOR, VECTOR, floor_power_of_two};
use crate::problem::memory_order;

pub(super) const THREADS: u64 = BLOCK as u64;

/// What a box holds, and the blocks that share its tile.
pub(super) struct Shape {
    pub kept: Cover,
    pub reduced: Cover,
    pub staging: Staging,
    pub parts: u64,
}

impl Shape {
    /// The index in `staging.axes` of the first reduced axis.
    pub fn innermost_line(&self) -> usize {
        self.kept.inside().len()
    }

    /// That of the reduced axis of which the box holds most.
    pub fn longest_line(&self) -> usize {
        let axes = &self.staging.axes;
        let lines = (self.innermost_line()..axes.len()).rev();
        lines.max_by_key(|&index| axes[index].extent).expect("a cover has an axis")
    }

    /// Boxes that a block takes in turn.
    pub fn steps(&self) -> u64 {
        self.reduced.count().div_ceil(self.parts)
    }
}

/// One choice of how to run one of the two kernels.
#[derive(Clone)]
pub(super) struct Candidate<'a> {
    pub planner: Planner<'a>,
    pub shape: Rc<Shape>,
    /// The index in `staging.axes` of the axis that lines lie along.
    pub line: usize,
    pub has_vector_lines: bool,
    pub layers_take_lines: bool,
    pub team: Team,
    /// Set if the short kernel is to take its outputs by that path.
    pub per_thread: Option<PerThread>,
    /// The cycles of shared memory that the first warp's first load takes.
    pub conflicts: u64,
}

impl Candidate<'_> {
    /// The kept axes of a box, in the order that threads count through them.
    pub fn outputs(&self) -> impl Iterator<Item = Axis> {
        let axes = &self.shape.staging.axes[..self.shape.kept.inside().len()];
        // An axis with one coordinate would only cost each output a division.
        axes.iter().copied().filter(|axis| axis.extent > 1)
    }

    fn count_conflicts(&self) -> u64 {
        let Shape { kept, staging, .. } = &*self.shape;
        let stride = |index: usize| staging.axes[index].step.data as u64;
        let gap = if self.has_vector_lines { VECTOR } else { stride(self.line) };
        let lanes = 1 << self.team.lane_bits;
        let other = (kept.inside().len()..staging.axes.len()).find(|&index| index != self.line);
        let layer_gap = if self.layers_take_lines { other.map_or(0, stride) } else { lanes * gap };
        let outputs = self.outputs().map(|axis| (axis.extent, axis.step.data as u64));
        let layers = (self.team.layers.into(), layer_gap);
        let offsets = lane_offsets([(lanes, gap)].into_iter().chain(outputs).chain([layers]));
        conflicts(&offsets, self.load_bytes())
    }

    /// log2 of the threads that share a run: a few vectors each, in whole cache lines if they can.
    pub fn copy_lane_bits(&self) -> u32 {
        let vectors = self.shape.staging.run_bytes.div_ceil(VECTOR);
        let to_use_all =
            (THREADS / self.shape.staging.run_count()).min(vectors.next_power_of_two());
        floor_power_of_two((vectors / 4).max(vectors.min(8)).max(to_use_all)).min(THREADS).ilog2()
    }

    /// Where those threads start.
    pub fn copy_alignment(&self) -> u64 {
        self.shape.staging.alignment.min(VECTOR << self.copy_lane_bits())
    }

    pub fn shared_bytes(&self) -> u64 {
        let list = self.per_thread.map_or(0, |per_thread| per_thread.shared_bytes());
        self.shape.staging.shared_bytes * self.planner.buffers() + u64::from(list)
    }
}

impl<'a> Planner<'a> {
    pub(super) fn is_short(&self) -> bool {
        self.entry.kind == Kind::Short
    }

    /// Elements that a thread absorbs at once, when it reads them one by one.
    pub(super) fn batch(&self) -> u64 {
        let has_long_byte_lines = !self.is_short() && self.problem.element_size() == 1;
        if has_long_byte_lines { boxes::BYTE_BATCH } else { boxes::BATCH }.into()
    }

    fn buffers(&self) -> u64 {
        if self.is_short() { 1 } else { 2 }
    }

    /// The largest box that leaves room for as many blocks as the registers do.
    pub(super) fn box_budget(&self) -> u64 {
        let blocks =
            self.strategy.tuning.resident_blocks.unwrap_or(self.entry.blocks_per_multiprocessor);
        let share = (u64::from(self.chip.shared_bytes / blocks) - RESERVED_SHARED_BYTES)
            / CACHE_LINE
            * CACHE_LINE;
        let budget = self.strategy.box_bytes.map_or(share / self.buffers(), u64::from);
        budget.clamp(CACHE_LINE, MAX_SHARED_BYTES / self.buffers())
    }

    /// A tile of up to `limit` outputs. If it has a `width`, so many are neighbours in the result.
    pub(super) fn tile(&self, limit: u64, width: Option<u64>) -> Cover {
        let (kept, reduced) = (&self.problem.kept, &self.problem.reduced);
        // Where rows start anywhere in a sector, cutting them at sectors only makes the pieces uneven.
        let is_ragged = |axis: &Axis| {
            let stride = axis.step.data as u64;
            stride > SECTOR && !stride.is_multiple_of(SECTOR)
        };
        let per_sector = |axis: &Axis| SECTOR.div_ceil(axis.step.data.max(1) as u64);
        let granule = |axis: &Axis| {
            if limit > THREADS && axis == &kept[0] && axis.extent > 8 * limit {
                THREADS
            } else if !self.is_short() && reduced.iter().any(is_ragged) {
                1
            } else {
                per_sector(axis)
            }
        };
        let tile = match width {
            Some(width) => Cover::crossed(kept, width, limit, per_sector),
            None => Cover::new(kept, limit, granule),
        };
        if self.may_cross() {
            tile.with_neighbours_together(self.problem.output_size() as u64)
        } else {
            tile
        }
    }

    /// Whether the result's order of axes is not memory's, and the kernel can allow for that.
    pub(super) fn may_cross(&self) -> bool {
        self.is_short() && !self.problem.kept.is_sorted_by_key(|axis| axis.step.index.abs())
    }

    /// How many reduced axes lie inside the kept ones. A box without them would have holes in every run.
    pub(super) fn inner_reduced(&self) -> usize {
        let innermost_kept = self.problem.kept.first().map_or(u64::MAX, memory_order);
        self.problem.reduced.partition_point(|axis| memory_order(axis) <= innermost_kept)
    }

    /// The reduced axes with the longest moved early, for longer lines, unless it is early already.
    pub(super) fn longest_first(&self) -> Option<Vec<Axis>> {
        let (reduced, inner) = (&self.problem.reduced, self.inner_reduced());
        let longest = (inner..reduced.len()).rev().max_by_key(|&index| reduced[index].extent)?;
        (longest > inner).then(|| {
            let mut order = reduced.clone();
            order[inner..=longest].rotate_right(1);
            order
        })
    }

    /// Lays out a box. If `is_padded`, the outermost axis that could lie within a run counts runs
    /// instead, which changes how they meet the banks.
    fn stage(&self, kept: &Cover, reduced: &Cover, is_padded: bool) -> Option<Staging> {
        let is_columnar = super::is_columnar(self.problem)
            && kept.follows_memory()
            && kept.inside()[0].extent >= WARP.into();
        let stage = |run_axes| {
            let axes = [kept.inside(), reduced.inside()].concat();
            Staging::new(axes, self.problem.element_size(), run_axes, is_columnar)
        };
        let dense = stage(usize::MAX);
        if is_padded {
            (dense.run_axes > 1).then(|| stage(dense.run_axes - 1))
        } else {
            Some(dense)
        }
    }

    /// The short kernel's box: the largest tile of up to `limit` outputs whose elements all fit.
    pub(super) fn short_box(
        &self,
        mut limit: u64,
        width: Option<u64>,
        is_padded: bool,
    ) -> Option<Rc<Shape>> {
        let (budget, reduced) =
            (self.box_budget(), Cover::new(&self.problem.reduced, u64::MAX, |_| 1));
        while limit > 0 {
            let kept = self.tile(limit, width);
            let staging = self.stage(&kept, &reduced, is_padded)?;
            if staging.shared_bytes <= budget {
                return Some(Rc::new(Shape { kept, reduced, staging, parts: 1 }));
            }
            // Padding is not in proportion to the tile, so go half of the way.
            limit = kept.len().midpoint(kept.len() * budget / staging.shared_bytes);
        }
        None
    }

    /// The columns kernel's box: as many elements of the outputs in `kept` as fit, along the axes
    /// in `order`. If it `deals_lines`, each layer can have as many lines as the others.
    pub(super) fn columns_box(
        &self,
        kept: &Cover,
        order: &[Axis],
        lane_bits: u32,
        deals_lines: bool,
        is_padded: bool,
    ) -> Option<Rc<Shape>> {
        let (size, budget) = (self.problem.element_size(), self.box_budget());
        let layers = self.most_layers(kept.len(), lane_bits)?;
        // Whole batches for every member, or whole vectors.
        let granule = |axis: &Axis| {
            let per_vector = if axis.step.data as u64 == size { VECTOR / size } else { 1 };
            if deals_lines && axis != &order[0] {
                layers
            } else {
                ((self.batch() * layers) << lane_bits).max(per_vector)
            }
        };
        let mut limit = (budget / (size * kept.len())).max(1);
        while limit > 0 {
            let reduced = Cover::new(order, limit, granule);
            let staging = self.stage(kept, &reduced, is_padded)?;
            if staging.shared_bytes <= budget {
                let steps = i32::try_from(reduced.count()).ok()? as u64;
                let capacity = self.capacity(staging.shared_bytes * self.buffers());
                let parts = self.parts(kept.count(), kept.len(), steps, capacity);
                return Some(Rc::new(Shape { kept: kept.clone(), reduced, staging, parts }));
            }
            limit = reduced.len() * budget / staging.shared_bytes;
        }
        None
    }

    /// Layers of `slots` slots that a block has threads for. `None` if it cannot have so many lanes.
    fn most_layers(&self, slots: u64, lane_bits: u32) -> Option<u64> {
        Some((THREADS >> lane_bits) / slots)
            .filter(|&layers| layers > 0 && lane_bits <= WARP.ilog2())
    }

    fn has_vector_lines(&self, shape: &Shape, line: usize) -> bool {
        line == shape.innermost_line()
            && (shape.staging.axes[line].extent * self.problem.element_size())
                .is_multiple_of(VECTOR)
            && super::has_contiguous_runs(self.problem)
            && super::is_aligned(self.problem)
    }

    /// Loads that read a line of `shape` along its axis `line`.
    pub(super) fn loads(&self, shape: &Shape, line: usize) -> u64 {
        let length = shape.staging.axes[line].extent;
        if self.has_vector_lines(shape, line) {
            length * self.problem.element_size() / VECTOR
        } else {
            length
        }
    }

    /// The team that reads `shape` along its axis `line`. `None` if lanes or layers would be idle.
    pub(super) fn candidate(
        &self,
        shape: &Rc<Shape>,
        lane_bits: u32,
        line: usize,
        layers_take_lines: bool,
    ) -> Option<Candidate<'a>> {
        let (has_vector_lines, loads) =
            (self.has_vector_lines(shape, line), self.loads(shape, line));
        let useful_layers = if layers_take_lines {
            shape.reduced.len() / shape.staging.axes[line].extent
        } else {
            (loads >> lane_bits).div_ceil(if has_vector_lines { 2 } else { self.batch() })
        };
        let slots = if self.is_short() { THREADS >> lane_bits } else { shape.kept.len() };
        let layers = self.most_layers(slots, lane_bits)?.min(useful_layers) as u32;
        if loads < 1 << lane_bits || (layers_take_lines && layers == 1) {
            return None;
        }
        let mut candidate = Candidate {
            planner: *self,
            shape: Rc::clone(shape),
            line,
            has_vector_lines,
            layers_take_lines,
            team: Team { slots: Divisor::new(slots), lane_bits, layers },
            per_thread: None,
            conflicts: 0,
        };
        candidate.conflicts = candidate.count_conflicts();
        Some(candidate)
    }
}
