//! Chooses among [candidates](super::candidates). Rules give a first tile, and a team for any tile.
//! Smaller tiles are then tried for as long as they might lower the [price](super::cost), so that a
//! layout of one or two axes prices about three candidates.

use std::ops::RangeInclusive;
use std::rc::Rc;

use warpfold_kernels::kernel::Kind;
use warpfold_kernels::simt::WARP;

use super::banks::fewest_conflicts;
use super::candidates::{Candidate, Shape, THREADS};
use super::cost::{Price, Weights};
use super::geometry::Cover;
use super::{Planner, floor_power_of_two};
use crate::problem::memory_order;

/// A price this near to that of only moving the bytes ends the search.
const GOOD_ENOUGH: f64 = 1.12;
/// One this near ends it as soon as a smaller tile costs more.
const FAIR: f64 = 1.3;
/// Outputs of fewer elements are too short for two buffers to pay, or to outgrow the per-thread path.
const FEW_ELEMENTS: u64 = 48;
/// Lines of fewer elements cost more to locate than to read.
const SHORTEST_LINE: u64 = 8;
/// The last block of a split gathers a state from every other for each slot. That is a small share
/// of the time if each multiprocessor reads so many bytes for a slot.
const BYTES_FOR_EACH_SLOT: u64 = 960;

impl<'a> Planner<'a> {
    /// The candidates that were priced, cheapest first. `self` plans for the columns kernel.
    pub(super) fn search(&self) -> Vec<(Price, Candidate<'a>)> {
        let Self { problem, chip, strategy, .. } = *self;
        let mut search = Search {
            priced: Vec::with_capacity(8),
            least_cycles: self.least_cycles(),
            is_thorough: strategy.tuning.passed_over > 0,
            is_over: false,
        };
        // Forcing a split forces the columns kernel, and forcing none the short one, if it can run.
        if let Some(short) = Self::new(problem, chip, strategy, Kind::Short)
            && strategy.parts.is_none_or(|parts| parts == 1)
        {
            search.short(&short);
        }
        let is_rows =
            problem.kept.len() == 1 && problem.reduced.len() == 1 && !super::is_columnar(problem);
        let suits_short =
            (is_rows || problem.count.elements < FEW_ELEMENTS) && !self.entry.work.is_heavy();
        if search.priced.is_empty() || !(search.is_over || suits_short || strategy.parts.is_some())
        {
            search.columns(self);
        }
        search.priced.sort_by(|a, b| a.0.cycles.total_cmp(&b.0.cycles));
        search.priced
    }
}

struct Search<'a> {
    priced: Vec<(Price, Candidate<'a>)>,
    /// The price of only moving the bytes.
    least_cycles: f64,
    /// Whether to go on where that is not likely to pay, for tests and for fitting the weights.
    is_thorough: bool,
    /// Whether a candidate is good enough.
    is_over: bool,
}

/// log2 of the lanes that share a line, if `threads` are to spare for it.
fn lane_bits(threads: u64) -> u32 {
    threads.clamp(1, WARP.into()).ilog2()
}

/// The size of tile to try after one of `len` outputs: one that leaves no thread idle.
fn smaller(len: u64) -> u64 {
    match len {
        1 => 0,
        _ if (THREADS / 3 + 1..THREADS / 2).contains(&len) => THREADS / 3,
        ..=THREADS => floor_power_of_two(len - 1),
        _ if len <= 4 * THREADS => (len - 1) / THREADS * THREADS,
        _ => len * 3 / 4 / THREADS * THREADS,
    }
}

impl<'a> Search<'a> {
    fn price(&mut self, candidate: Option<Candidate<'a>>) -> Price {
        let Some(candidate) = candidate else { return Price::IMPOSSIBLE };
        let mut price = candidate.price(&Weights::FITTED);
        self.is_over |= !self.is_thorough && price.cycles < GOOD_ENOUGH * self.least_cycles;
        price.is_bound_by_banks |= self.is_thorough;
        self.priced.push((price, candidate));
        price
    }

    fn has_fair_price(&self) -> bool {
        let is_fair = |(price, _): &(Price, _)| price.cycles < FAIR * self.least_cycles;
        !self.is_thorough && self.priced.iter().any(is_fair)
    }

    /// Prices ever smaller tiles, of up to `limits` outputs, until one costs `slack` times the
    /// cheapest. `price_tile` also says how many outputs its tile had.
    fn shrink(
        &mut self,
        limits: RangeInclusive<u64>,
        slack: f64,
        price_tile: impl Fn(&mut Self, u64) -> Option<(Price, u64)>,
    ) {
        let (mut limit, mut cheapest) = (*limits.end(), f64::INFINITY);
        while limits.contains(&limit)
            && !self.is_over
            && let Some((price, len)) = price_tile(self, limit)
        {
            let slack = if self.has_fair_price() { 1.0 } else { slack };
            if price.cycles > slack * cheapest && !self.is_thorough {
                break;
            }
            (limit, cheapest) = (smaller(len), cheapest.min(price.cycles));
        }
    }

    /// Prices a team of `2^bits` lanes. If banks hold it back, so too a padded box, and other lanes.
    fn avoid_conflicts(
        &mut self,
        bits: u32,
        price_team: impl Fn(&mut Self, u32, bool) -> Price,
    ) -> Price {
        let first = price_team(self, bits, false);
        if !first.is_bound_by_banks {
            return first;
        }
        let mut best = first.min(price_team(self, bits, true));
        if bits > 0 {
            best = best.min(price_team(self, bits - 1, false));
        }
        for bits in bits + 1..=WARP.ilog2() {
            let price = price_team(self, bits, false);
            best = best.min(price);
            if !price.is_bound_by_banks {
                break;
            }
        }
        best
    }

    /// Starts from as many outputs as fit in a box, or as give each multiprocessor a block.
    fn short(&mut self, planner: &Planner<'a>) {
        let problem = planner.problem;
        let output_bytes = problem.count.elements * problem.element_size();
        // The rest is for aligning the box, and for the per-thread path's list.
        let mut limit = (planner.box_budget() * 63 / 64 / output_bytes)
            .min(problem.outputs.div_ceil(planner.chip.multiprocessors.into()));
        if limit > 4 * THREADS {
            limit -= limit % THREADS;
        }
        for width in widths(planner, limit) {
            self.shrink(1..=limit, 1.0, |search, limit| search.short_tile(planner, limit, width));
        }
    }

    /// An output has as few lanes as keep the block busy, since lanes have to merge.
    fn short_tile(
        &mut self,
        planner: &Planner<'a>,
        limit: u64,
        width: Option<u64>,
    ) -> Option<(Price, u64)> {
        let shape = planner.short_box(limit, width, false)?;
        let (len, line) = (shape.kept.len(), shape.longest_line());
        let bits = lane_bits((THREADS / len).min(planner.loads(&shape, line)));
        let price = self.avoid_conflicts(bits, |search, bits, is_padded| {
            let shape = if is_padded {
                planner.short_box(limit, width, true)
            } else {
                Some(Rc::clone(&shape))
            };
            let Some(shape) = shape else { return Price::IMPOSSIBLE };
            let general = planner.candidate(&shape, bits, shape.longest_line(), false);
            let mut price = search.price(general.as_ref().and_then(Candidate::per_thread_variant));
            let is_settled =
                search.is_over || (shape.reduced.len() < FEW_ELEMENTS && !search.is_thorough);
            if !(is_settled && price.cycles.is_finite()) {
                price = price.min(search.price(general));
            }
            price
        });
        Some((price, len))
    }

    /// Starts from the tile whose box is one stretch of memory. Unless that or a narrower one has a
    /// fair price, it starts again from the widest.
    fn columns(&mut self, planner: &Planner<'a>) {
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
/// meet the banks best, or nearly best if a block has few boxes to read.
fn sharing_each_line<'a>(
    planner: &Planner<'a>,
    shape: &Rc<Shape>,
    line: usize,
) -> Option<Candidate<'a>> {
    let most = (THREADS / shape.kept.len()).trailing_zeros().min(WARP.ilog2());
    let allowance = if shape.steps() <= 4 { 2 } else { 1 };
    let mut best: Option<Candidate> = None;
    for candidate in (0..=most).rev().filter_map(|bits| planner.candidate(shape, bits, line, false))
    {
        if candidate.conflicts <= allowance * fewest_conflicts(candidate.load_bytes()) {
            return Some(candidate);
        }
        if best.as_ref().is_none_or(|best| candidate.conflicts < best.conflicts) {
            best = Some(candidate);
        }
    }
    best
}

/// How many outputs of a short tile should be neighbours in the result, out of `limit`. `None` takes
/// them in memory's order.
fn widths(planner: &Planner, limit: u64) -> Vec<Option<u64>> {
    let problem = planner.problem;
    if !planner.may_cross() {
        return vec![None];
    }
    // Wider tiles store fewer stretches and load more runs. This width makes the two cost alike.
    let is_outer = |axis: &&_| memory_order(axis) > memory_order(&problem.kept[0]);
    let runs: u64 = problem.reduced.iter().filter(is_outer).map(|axis| axis.extent).product();
    let balanced = floor_power_of_two((limit * 3 / runs).isqrt()).max(4);
    // These leave room for memory's first few axes whole.
    let rooms = problem.kept.iter().scan(limit, |room, axis| {
        *room /= axis.extent;
        Some(*room)
    });
    // With more axes, much hangs on which of them a width takes whole.
    let others =
        [balanced / 4, balanced * 2, balanced * 4].into_iter().filter(|_| problem.kept.len() > 2);
    let widths = [balanced]
        .into_iter()
        .chain(others)
        .chain(rooms.flat_map(|room| [room, floor_power_of_two(room)]));
    let mut widths: Vec<_> = widths.filter(|width| (2..=limit).contains(width)).map(Some).collect();
    widths.sort_unstable();
    widths.dedup();
    if balanced <= 16 || widths.len() != 1 {
        widths.push(None);
    }
    widths
}
