//! Plans for the rows and strided kernels: how many threads share an output, and how they spread.

use warpfold_kernels::BLOCK;
use warpfold_kernels::collective::Team;
use warpfold_kernels::index::{Axes, Axis, Divisor};
use warpfold_kernels::kernel::Kind;
use warpfold_kernels::kernel::pairs::COLUMNS;
use warpfold_kernels::kernel::walk::{self, Spread};
use warpfold_kernels::simt::WARP;

use super::geometry::CACHE_LINE;
use super::{Launch, Params, Planner, SECTOR, VECTOR, floor_power_of_two, is_columnar};
use crate::Result;

const LOADS: u64 = walk::LOADS as u64;
/// With this many waves of blocks, the end of the last is a small share of the time.
const SMOOTH_WAVES: u64 = 4;

impl Planner<'_> {
    pub(super) fn rows(&self) -> Result<Launch> {
        self.rows_of(
            (self.problem.reduced[0].extent * self.problem.element_size()).div_ceil(VECTOR),
        )
    }

    /// For runs that take so many `loads` each.
    pub(super) fn rows_of(&self, loads: u64) -> Result<Launch> {
        let run = self.problem.reduced[0];
        // Up to a cache line's worth of lanes read together, and at least a sector's.
        let line = CACHE_LINE / VECTOR;
        // Pairs of halves have no time for the merges of so many.
        let is_busy = self.entry.kind == Kind::PairRows && self.problem.element_size() == 2;
        let least = floor_power_of_two(loads / LOADS).clamp(
            floor_power_of_two(loads).min(SECTOR / VECTOR),
            if is_busy { line / 2 } else { line },
        );
        let wanted = self.strategy.tuning.loads_per_thread;
        let members = self.members(loads, &self.problem.reduced[1..], wanted).max(least);
        self.walk(run, &self.problem.reduced[1..], loads, lanes_first(members), least)
    }

    /// The reduced axis that [`strided`](Self::strided) takes as its run, if there are any.
    pub(super) fn strided_run(&self) -> Option<usize> {
        let axes = &self.problem.reduced;
        // Lanes follow memory, unless its innermost axis is too short for one trip.
        let follows_memory = !is_columnar(self.problem) && axes.first()?.extent >= LOADS;
        let longest = (0..axes.len()).rev().max_by_key(|&index| axes[index].extent);
        if follows_memory { Some(0) } else { longest }
    }

    pub(super) fn strided(&self) -> Result<Launch> {
        let mut others = self.problem.reduced.clone();
        let is_columnar = is_columnar(self.problem);
        let run = match self.strided_run() {
            Some(index) => others.remove(index),
            None => Axis { extent: self.problem.count.elements, ..Axis::UNIT },
        };
        // A thread with several outputs has as many to merge and finish.
        let outputs = if self.entry.kind == Kind::PairColumns { COLUMNS as u64 } else { 1 };
        let members =
            self.members(run.extent, &others, self.strategy.tuning.loads_per_thread * outputs);
        let team = if is_columnar {
            let slots = (u64::from(BLOCK) / members).max(WARP.into()).min(self.problem.outputs);
            let layers = floor_power_of_two(u64::from(BLOCK) / slots).min(members);
            Team { slots: Divisor::new(slots), lane_bits: 0, layers: layers as u32 }
        } else {
            lanes_first(members)
        };
        self.walk(run, &others, run.extent, team, 1)
    }

    /// Threads for each output, a power of two: enough that each makes about `wanted` loads. They
    /// make a few less if the last wave would otherwise be a large share of the time, and as little
    /// as one trip if the chip would be idle.
    fn members(&self, loads_per_run: u64, others: &[Axis], wanted: u64) -> u64 {
        let loads = loads_per_run * others.iter().map(|axis| axis.extent).product::<u64>();
        // A forced split leaves each of its blocks a share, however small the input.
        let loads = loads / self.strategy.parts.map_or(1, u64::from).max(1);
        let for_waves = |waves: u64| {
            (waves * self.capacity(0) * u64::from(BLOCK)).div_ceil(self.problem.outputs)
        };
        let members = (loads / wanted)
            .max(for_waves(SMOOTH_WAVES).min(loads * 3 / (2 * wanted)))
            // A wave that is three quarters full is quicker than two.
            .max((for_waves(1) * 3 / 4).next_power_of_two().min(loads / LOADS));
        floor_power_of_two(members).min(BLOCK.into())
    }

    /// Spreads `team` over runs of `loads` loads, with at least `least` members along each.
    fn walk(
        &self,
        run: Axis,
        others: &[Axis],
        loads: u64,
        team: Team,
        least: u64,
    ) -> Result<Launch> {
        let (outputs, runs) = (Axes::new(&self.problem.kept), Axes::new(others));
        let (members, slots) = (u64::from(team.members()), team.slots.get());
        // Trips to memory for one thread, with half of one for locating each run.
        let half_trips = |along: u64, across: u64| {
            runs.count.div_ceil(across) * (2 * loads.div_ceil(along * LOADS) + 1)
        };

        let coalescing = floor_power_of_two(loads / LOADS).min(1 << team.lane_bits).max(least);
        let choices = (coalescing.ilog2()..=members.ilog2()).rev().map(|bits| 1 << bits);
        let along =
            choices.min_by_key(|&along| half_trips(along, members / along)).unwrap_or(members);
        let across = members / along;

        let trips = runs.count.div_ceil(across) * loads.div_ceil(along * LOADS);
        let capacity = self.capacity(0);
        let parts = self.parts(outputs.count.div_ceil(slots), slots, trips, capacity);
        // The smaller factor of a split is at most this, unless some of its parts have no run.
        let most = parts.isqrt().min(runs.count.div_ceil(across));
        let choices = (1..=most).flat_map(|few| [(few, parts / few), (parts / few, few)]);
        let (parts_along, parts_across) = choices
            .min_by_key(|&(parts_along, parts_across)| {
                half_trips(along * parts_along, across * parts_across)
            })
            .unwrap_or((1, 1));
        let parts = parts_along * parts_across;

        let loads_per_pass = (runs.count * loads).div_ceil(members).max(1);
        let spare_waves = outputs.count / (slots * capacity * SMOOTH_WAVES);
        let passes = if parts == 1 && self.entry.kind != Kind::Rows {
            (self.strategy.tuning.loads_per_block_thread / loads_per_pass).min(spare_waves).max(1)
        } else {
            1
        };
        let spread = Spread {
            members_along: along as u32,
            along_bits: along.ilog2(),
            parts_along: Divisor::new(parts_along),
            runs_at_once: (across * parts_across) as u32,
            passes: passes as u32,
        };
        let params = walk::Params { job: self.job(team, parts), run, spread, outputs, runs };
        self.launch(outputs.count.div_ceil(slots * passes), 0, Params::Walk(params))
    }
}

/// A team in which neighbouring threads share an output.
fn lanes_first(members: u64) -> Team {
    let lanes = members.min(WARP.into());
    Team {
        slots: Divisor::new(u64::from(BLOCK) / members),
        lane_bits: lanes.ilog2(),
        layers: (members / lanes) as u32,
    }
}
