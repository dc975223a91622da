//! The tiles and teams that are worth pricing for the short kernel.

use std::rc::Rc;

use super::{FEW_ELEMENTS, Search, lane_bits};
use crate::plan::candidates::{Candidate, THREADS};
use crate::plan::cost::Price;
use crate::plan::{Planner, floor_power_of_two};
use crate::problem::memory_order;

impl<'a> Search<'a> {
    /// Starts from as many outputs as fit in a box, or as give each multiprocessor a block.
    pub(super) fn short(&mut self, planner: &Planner<'a>) {
        let problem = planner.problem;
        let output_bytes = problem.count.elements * problem.element_size();
        let budget = planner.box_budget();
        let less_gathering = budget.saturating_sub(planner.gather_bytes().unwrap_or(0));
        let budget = if less_gathering > output_bytes * THREADS { less_gathering } else { budget };
        // The rest is for aligning the box, and for the per-thread path's list.
        let mut limit = (budget * 63 / 64 / output_bytes)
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
    // Memory's own order can only win if the result would be stored in short stretches anyway,
    // or if a tile holds its first axis whole.
    if balanced <= 16 || widths.len() != 1 {
        widths.push(None);
    }
    widths
}
