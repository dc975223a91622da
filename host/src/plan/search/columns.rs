//! The tiles and teams that are worth pricing for the columns kernel.

use std::rc::Rc;

use warpfold_kernels::simt::WARP;

use super::{Search, lane_bits};
use crate::plan::banks::fewest_conflicts;
use crate::plan::candidates::{Candidate, Shape, THREADS};
use crate::plan::cost::Price;
use crate::plan::geometry::Cover;
use crate::plan::{Planner, floor_power_of_two};

/// Lines of fewer elements cost more to locate than to read.
const SHORTEST_LINE: u64 = 8;
/// The last block of a split gathers a state from every other for each slot. That is a small share
/// of the time if each multiprocessor reads so many bytes for a slot.
const BYTES_FOR_EACH_SLOT: u64 = 960;

impl<'a> Search<'a> {
    /// Starts from the tile whose box is one stretch of memory. Unless that or a narrower one has a
    /// fair price, it starts again from the widest.
    pub(super) fn columns(&mut self, planner: &Planner<'a>) {
        let problem = planner.problem;
        let price_tile = |search: &mut Self, limit| {
            let kept = planner.tile(limit, None);
            Some((search.columns_tile(planner, &kept), kept.len()))
        };
        if let Some(limit) = planner.strategy.tuning.box_outputs {
            price_tile(self, limit.clamp(1, THREADS));
            return;
        }
        let multiprocessors = u64::from(planner.chip.multiprocessors);
        let widest =
            floor_power_of_two(problem.input_bytes() / (multiprocessors * BYTES_FOR_EACH_SLOT))
                .max(problem.outputs / multiprocessors)
                .min(THREADS);
        let first = outputs_side_by_side(planner).min(widest);
        // With more axes, a tile may have to lose a whole one before its price falls. With a heavy
        // fold, it may have to keep more threads busy.
        let has_more_axes = problem.kept.len() + problem.reduced.len() > 2;
        let slack = if has_more_axes || planner.entry.work.is_heavy() { 1.4 } else { 1.0 };
        self.shrink(1..=first, slack, price_tile);
        if !self.has_fair_price() {
            self.shrink(first + 1..=widest.min(problem.outputs), slack, price_tile);
        }
    }

    /// Where a box holds several lines of the innermost reduced axis, the layers take one each and
    /// lanes share it. Unless those lines are long and few, the box is also read along its longest axis.
    fn columns_tile(&mut self, planner: &Planner<'a>, kept: &Cover) -> Price {
        let (problem, members) = (planner.problem, THREADS / kept.len());
        let length = problem.reduced.first().map_or(1, |axis| axis.extent);
        let room = planner.box_budget() / (kept.len() * problem.element_size());
        let lines = room.min(problem.count.elements) / length;
        let mut price = Price::IMPOSSIBLE;
        if lines > 1 && members > 1 && length >= SHORTEST_LINE {
            let deal = |search: &mut Self, bits, is_padded| {
                let shape = planner.columns_box(kept, &problem.reduced, bits, true, is_padded);
                search.price(shape.and_then(|shape| {
                    let along = |layers_take_lines| {
                        planner.candidate(&shape, bits, shape.innermost_line(), layers_take_lines)
                    };
                    along(true).or_else(|| along(false))
                }))
            };
            // Too few lanes leave layers with no line, and too many leave lines out of the box.
            let bits = lane_bits(members / lines);
            price = self.avoid_conflicts(bits, deal);
            if lines << bits < members {
                price = price.min(deal(self, bits + 1, false));
            }
            if lines < length && price.cycles.is_finite() {
                return price;
            }
        }
        let reordered = planner.longest_first();
        for order in [&problem.reduced].into_iter().chain(&reordered) {
            let Some(shape) = planner.columns_box(kept, order, 0, false, false) else { continue };
            let line = shape.longest_line();
            price = price.min(self.price(sharing_each_line(planner, &shape, line)));
            let lines = shape.reduced.len() / shape.staging.axes[line].extent;
            if lines > 1 && members > 1 {
                let bits = lane_bits(members / lines);
                for bits in bits..=bits + 1 {
                    price = price.min(self.price(planner.candidate(&shape, bits, line, true)));
                }
            }
        }
        price
    }
}

/// About how many outputs have elements in a box's worth of memory.
fn outputs_side_by_side(planner: &Planner) -> u64 {
    let bytes = planner.box_budget() * 9 / 8;
    let mut outputs = 1;
    for axis in &planner.problem.kept {
        let room = bytes / axis.step.data.max(1) as u64;
        if room < axis.extent {
            return floor_power_of_two(outputs * room).max(outputs);
        }
        outputs *= axis.extent;
    }
    outputs
}

/// The team whose members all share each line. Lanes merge faster than layers, so it has as many as
/// meet the banks best, or nearly best if a block has few boxes to read. Having no layers to merge
/// makes up for more boxes.
fn sharing_each_line<'a>(
    planner: &Planner<'a>,
    shape: &Rc<Shape>,
    line: usize,
) -> Option<Candidate<'a>> {
    let most = (THREADS / shape.kept.len()).trailing_zeros().min(WARP.ilog2());
    let mut best: Option<Candidate> = None;
    for candidate in (0..=most).rev().filter_map(|bits| planner.candidate(shape, bits, line, false))
    {
        let few = if candidate.team.layers == 1 { 8 } else { 4 };
        let allowance = if shape.steps() <= few { 2 } else { 1 };
        if candidate.conflicts <= allowance * fewest_conflicts(candidate.load_bytes()) {
            return Some(candidate);
        }
        if best.as_ref().is_none_or(|best| candidate.conflicts < best.conflicts) {
            best = Some(candidate);
        }
    }
    best
}
