//! Chooses among [candidates](super::candidates). Each kernel has rules that give a first tile, and
//! a team for any tile. Smaller tiles are then tried for as long as they might lower the
//! [price](super::cost), so that rows and columns price only a few candidates.

mod columns;
mod short;

use std::ops::RangeInclusive;

use warpfold_kernels::kernel::Kind;
use warpfold_kernels::simt::WARP;

use super::candidates::{Candidate, THREADS};
use super::cost::{Price, Weights};
use super::{Planner, floor_power_of_two};

/// A price this near to that of only moving the bytes ends the search.
const GOOD_ENOUGH: f64 = 1.12;
/// One this near ends it as soon as a smaller tile costs more.
const FAIR: f64 = 1.3;
/// Outputs of fewer elements are too short for two buffers to pay, or to outgrow the per-thread path.
const FEW_ELEMENTS: u64 = 48;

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
        // A heavy fold has no instructions to spare, so it looks at both kernels in any case.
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
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::{Chip, Strategy};
    use crate::problem::Problem;
    use crate::{DType, Layout, Op, Reduction};

    /// Planning takes its time in pricing, at under a microsecond for each candidate.
    #[test]
    fn everyday_layouts_price_few_candidates() {
        for (shape, axes) in [
            (&[3000, 1000][..], &[0_isize][..]),
            (&[400, 500, 256], &[0, 1]),
            (&[1 << 22, 17], &[1]),
            (&[512, 1024, 256], &[1]),
            (&[2048, 2048, 7, 7], &[0, 2, 3]),
            (&[8192, 2, 8192, 2], &[1, 3]),
        ] {
            let reduction = Reduction::new(Op::Sum).axes(axes.to_vec());
            let problem =
                Problem::new(DType::F32, &Layout::c_order(shape).unwrap(), &reduction).unwrap();
            let strategy = Strategy::default();
            let planner = Planner::new(&problem, Chip::H100, &strategy, Kind::Columns).unwrap();
            let priced = planner.search().len();
            assert!((1..=6).contains(&priced), "{shape:?} priced {priced}");
        }
    }
}
