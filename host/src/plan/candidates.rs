//! The shapes of box and team that are worth pricing for the short and columns kernels.

use std::collections::HashSet;

use warpfold_kernels::BLOCK;
use warpfold_kernels::collective::Team;
use warpfold_kernels::index::{Axis, Divisor};
use warpfold_kernels::kernel::per_thread::PerThread;
use warpfold_kernels::kernel::{Kind, boxes};
use warpfold_kernels::simt::WARP;

use super::geometry::{CACHE_LINE, Cover, Staging};
use super::{MAX_SHARED_BYTES, Planner, RESERVED_SHARED_BYTES, SECTOR, VECTOR, floor_power_of_two};
use crate::problem::memory_order;

pub(super) const THREADS: u64 = BLOCK as u64;

/// One choice of how to run one of the two kernels.
#[derive(Clone)]
pub(super) struct Candidate<'a> {
    pub planner: Planner<'a>,
    pub kept: Cover,
    pub reduced: Cover,
    pub staging: Staging,
    /// The index in `staging.axes` of the axis that lines lie along.
    pub line: usize,
    pub has_vector_lines: bool,
    pub layers_take_lines: bool,
    pub team: Team,
    pub parts: u64,
    /// Set if the short kernel is to take its outputs by that path.
    pub per_thread: Option<PerThread>,
}

impl Candidate<'_> {
    /// The kept axes of a box, in the order that threads count through them.
    pub fn outputs(&self) -> Vec<Axis> {
        let mut axes = self.staging.axes[..self.kept.inside.len()].to_vec();

        // An axis with one coordinate would only cost each output a division.
        axes.retain(|axis| axis.extent > 1);
        axes
    }

    /// log2 of the threads that share a run: a few vectors each, in whole cache lines if they can.
    pub fn copy_lane_bits(&self) -> u32 {
        let vectors = self.staging.run_bytes.div_ceil(VECTOR);
        let to_use_all = (THREADS / self.staging.run_count()).min(vectors.next_power_of_two());
        floor_power_of_two((vectors / 4).max(vectors.min(8)).max(to_use_all)).min(THREADS).ilog2()
    }

    /// Where those threads start.
    pub fn copy_alignment(&self) -> u64 {
        self.staging.alignment.min(VECTOR << self.copy_lane_bits())
    }

    pub fn shared_bytes(&self) -> u64 {
        let list = self.per_thread.map_or(0, |per_thread| per_thread.list_bytes());
        self.staging.shared_bytes * self.planner.buffers() + u64::from(list)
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
    fn box_budget(&self) -> u64 {
        let blocks =
            self.strategy.tuning.resident_blocks.unwrap_or(self.entry.blocks_per_multiprocessor);
        let share = (u64::from(self.chip.shared_bytes / blocks) - RESERVED_SHARED_BYTES)
            / CACHE_LINE
            * CACHE_LINE;
        let budget = self.strategy.box_bytes.map_or(share / self.buffers(), u64::from);
        budget.clamp(CACHE_LINE, MAX_SHARED_BYTES / self.buffers())
    }

    /// The numbers of outputs in a box that are worth trying.
    fn output_limits(&self) -> Vec<u64> {
        if !self.is_short() {
            let usual = (0..=THREADS.ilog2()).map(|bits| 1 << bits).chain([THREADS / 3]);
            return usual.map(|limit| self.strategy.tuning.box_outputs.unwrap_or(limit)).collect();
        }
        // As many outputs as fit, less any padding, and preferably in whole passes.
        let whole = self.box_budget() / (self.problem.count.elements * self.problem.element_size());
        let fitting = [whole - whole / 64, whole * 7 / 8, whole * 3 / 4, whole / 2, whole / 8];
        let in_passes = |limit: u64| {
            if limit > THREADS { limit / THREADS * THREADS } else { floor_power_of_two(limit) }
        };
        fitting
            .into_iter()
            .filter(|&limit| limit > 0)
            .flat_map(|limit| [limit, in_passes(limit)])
            .collect()
    }

    /// The choices for a box to hold up to `limit` outputs.
    fn covers(&self, limit: u64) -> Vec<Cover> {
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
        let mut covers = vec![Cover::new(kept, limit, granule)];
        if self.is_short() && !kept.is_sorted_by_key(|axis| axis.step.index.abs()) {
            // Besides these, the widths that leave room for memory's first few axes whole.
            let rooms = kept.iter().scan(limit, |room, axis| {
                *room /= axis.extent;
                Some(*room)
            });
            let widths = [4, 8, 32, 128].into_iter().chain(rooms);
            let widths = widths.filter(|width| (2..=limit).contains(width));
            covers.extend(widths.map(|width| Cover::crossed(kept, width, limit, per_sector)));
            let size = self.problem.output_size() as u64;
            return covers.into_iter().map(|cover| cover.with_neighbours_together(size)).collect();
        }
        covers
    }

    /// The orders in which a box may take the reduced axes: memory's, and one that puts the longest
    /// early, for longer lines.
    fn reduced_orders(&self) -> Vec<Vec<Axis>> {
        let reduced = &self.problem.reduced;
        let mut orders = vec![reduced.clone()];
        // Leaving out an axis that lies inside the kept ones would leave holes in every run.
        let innermost_kept = self.problem.kept.first().map_or(u64::MAX, memory_order);
        let inner = reduced.partition_point(|axis| memory_order(axis) <= innermost_kept);
        let longest = (inner..reduced.len()).rev().max_by_key(|&index| reduced[index].extent);
        if let Some(longest) = longest.filter(|&longest| longest > inner && !self.is_short()) {
            let mut order = reduced.clone();
            order[inner..=longest].rotate_right(1);
            orders.push(order);
        }
        orders
    }

    pub(super) fn candidates(&self) -> Vec<Candidate<'a>> {
        let (mut seen, mut candidates) = (HashSet::new(), Vec::new());
        let orders = self.reduced_orders();
        for kept in self.output_limits().into_iter().flat_map(|limit| self.covers(limit)) {
            let shape: Vec<_> =
                kept.inside.iter().map(|axis| (axis.extent, axis.step.index)).collect();
            if !seen.insert(shape) {
                continue;
            }
            let lane_bits =
                (0..=WARP.ilog2()).filter(|&bits| self.is_short() || kept.len() << bits <= THREADS);
            for (lane_bits, padded) in lane_bits.flat_map(|bits| [(bits, 0), (bits, 1)]) {
                for order in &orders {
                    let fill = |deals_lines| {
                        self.candidates_of((&kept, order), lane_bits, padded, deals_lines)
                    };
                    candidates.extend(fill(false).into_iter().flatten());
                    if !self.is_short() && order.len() > 1 {
                        candidates.extend(fill(true).into_iter().flatten());
                    }
                }
            }
        }
        candidates
    }

    /// Fills a box with elements of the outputs in `kept`, taking the reduced axes in `order`. The
    /// outermost `padded` axes that could lie within a run count runs instead, which changes how they
    /// meet the banks. `deals_lines` cuts the box so that each layer can have as many lines as the others.
    fn candidates_of(
        &self,
        (kept, order): (&Cover, &[Axis]),
        lane_bits: u32,
        padded: usize,
        deals_lines: bool,
    ) -> Option<Vec<Candidate<'a>>> {
        let (size, budget) = (self.problem.element_size(), self.box_budget());
        let slots = if self.is_short() { THREADS >> lane_bits } else { kept.len() };
        let most_layers = (THREADS >> lane_bits) / slots;
        // Whole batches for every member, or whole vectors.
        let granule = |axis: &Axis| {
            if deals_lines && axis != &order[0] {
                return most_layers;
            }
            ((self.batch() * most_layers) << lane_bits).max(if axis.step.data as u64 == size {
                VECTOR / size
            } else {
                1
            })
        };
        let is_columnar = super::is_columnar(self.problem)
            && kept.follows_memory()
            && kept.inside[0].extent >= WARP.into();
        let mut limit = budget / size / kept.len();
        let (reduced, staging) = loop {
            let reduced = Cover::new(order, limit, granule);
            if self.is_short() && reduced.count() > 1 {
                return None;
            }
            let axes = [&kept.inside[..], &reduced.inside[..]].concat();
            let mut staging = Staging::new(axes.clone(), size, usize::MAX, is_columnar);
            if padded > 0 {
                staging = Staging::new(
                    axes,
                    size,
                    staging.run_axes.checked_sub(padded).filter(|&left| left > 0)?,
                    is_columnar,
                );
            }
            if staging.shared_bytes <= budget {
                break (reduced, staging);
            }
            limit =
                Some(reduced.len() * budget / staging.shared_bytes).filter(|&limit| limit > 0)?;
        };

        let innermost = kept.inside.len();
        let has_vector_lines = super::has_contiguous_runs(self.problem)
            && super::is_aligned(self.problem)
            && (staging.axes[innermost].extent * size).is_multiple_of(VECTOR);
        let longest = (innermost..staging.axes.len())
            .rev()
            .max_by_key(|&index| staging.axes[index].extent)?;
        let parts = self.parts(
            kept.count(),
            slots,
            reduced.count(),
            self.capacity(staging.shared_bytes * self.buffers()),
        );
        let along = |line: usize, layers_take_lines: bool| {
            let has_vector_lines = has_vector_lines && line == innermost;
            let loads =
                staging.axes[line].extent / if has_vector_lines { VECTOR / size } else { 1 };
            let useful_layers = match layers_take_lines {
                true => reduced.len() / staging.axes[line].extent,
                false => {
                    (loads >> lane_bits).div_ceil(if has_vector_lines { 2 } else { self.batch() })
                }
            };
            let team = Team {
                slots: Divisor::new(slots),
                lane_bits,
                layers: most_layers.min(useful_layers) as u32,
            };
            let is_useful = loads >= 1 << lane_bits && (team.layers > 1 || !layers_take_lines);
            is_useful.then(|| {
                let (kept, reduced, staging) = (kept.clone(), reduced.clone(), staging.clone());
                Candidate {
                    planner: *self,
                    kept,
                    reduced,
                    staging,
                    line,
                    has_vector_lines,
                    layers_take_lines,
                    team,
                    parts,
                    per_thread: None,
                }
            })
        };
        let lines = [Some(longest), (innermost != longest).then_some(innermost)];
        let mut found: Vec<_> = (lines.into_iter().flatten())
            .flat_map(|line| [along(line, false), along(line, true)])
            .flatten()
            .collect();
        found.extend(found.first().and_then(Candidate::per_thread_variant));
        Some(found)
    }
}
