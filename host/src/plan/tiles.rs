//! Plans for the tiles kernel. Each shape of box and team is priced by a rough model of the chip,
//! and the cheapest wins, so that no layout needs a rule of its own.

use warpfold_kernels::BLOCK;
use warpfold_kernels::collective::Team;
use warpfold_kernels::index::{Axes, Axis, Divisor};
use warpfold_kernels::kernel::tiles::{self, Copying};
use warpfold_kernels::simt::WARP;

use super::boxes::{Cover, Staging};
use super::{Launch, Params, Planner, SECTOR, VECTOR, floor_power_of_two, split};
use crate::Result;

const THREADS: u64 = BLOCK as u64;
const TILE: u64 = tiles::TILE as u64;

/// Cycles of one multiprocessor, or instructions of one warp, that each thing takes.
mod cost {
    pub const BYTES_PER_CYCLE: f64 = 16.0;
    /// Bytes that memory could have delivered while it turned to another run.
    pub const RUN_BYTES: f64 = 16.0;
    /// Bytes that it could have delivered while it wrote part of a sector.
    pub const SCATTERED_STORE_BYTES: f64 = 32.0;
    pub const MEMORY_LATENCY: f64 = 1500.0;
    pub const HANDOVER_LATENCY: f64 = 4000.0;
    pub const L2_LATENCY: f64 = 500.0;
    pub const ISSUED_PER_CYCLE: f64 = 3.0;
    /// Cycles between the instructions of a warp that has the multiprocessor to itself.
    pub const INSTRUCTION_LATENCY: f64 = 4.0;

    pub const BLOCK: u64 = 100;
    pub const BOX: u64 = 80;
    pub const RUN: u64 = 16;
    pub const COPY: u64 = 6;
    pub const LINE: u64 = 14;
    pub const TILE: u64 = 60;
    pub const LOOSE_ELEMENT: u64 = 11;
    pub const OUTPUT: u64 = 70;
    pub const LANE_MERGE: u64 = 25;
    pub const LAYER_MERGE: u64 = 70;
    pub const EXTRA_AXIS: u64 = 18;
}

/// One way to run the kernel.
struct Candidate<'a> {
    kept: Cover<'a>,
    reduced: Cover<'a>,
    staging: Staging,
    /// The index in `staging.axes` of the axis that lines lie along.
    line: usize,
    team: Team,
    ways: u64,
}

impl Candidate<'_> {
    fn outputs(&self) -> &[Axis] {
        &self.staging.axes[..self.kept.inside.len()]
    }

    /// log2 of the threads that share a run: a few vectors each, in whole cache lines if they can.
    fn copy_lane_bits(&self) -> u32 {
        let vectors = self.staging.run_bytes.div_ceil(VECTOR);
        let to_use_all = (THREADS / self.staging.run_count()).min(vectors.next_power_of_two());
        floor_power_of_two((vectors / 4).max(vectors.min(8)).max(to_use_all)).min(THREADS).ilog2()
    }

    /// The most words in one bank when the first warp reads its first elements.
    fn bank_conflicts(&self, element_size: u64) -> u64 {
        let outputs = Axes::new(self.outputs());
        let line = self.staging.axes[self.line];
        let seats = (0..WARP).map(|thread| self.team.seat(thread));
        let seats = seats
            .filter(|seat| u64::from(seat.slot) < outputs.count && seat.layer < self.team.layers);
        let word_size = element_size.max(4) as i64;
        let mut words: Vec<i64> = seats
            .map(|seat| {
                (i64::from(outputs.locate_small(seat.slot).0)
                    + line.step.data * i64::from(seat.member))
                    / word_size
            })
            .collect();
        words.sort_unstable();
        words.dedup();
        let mut banks = [0; WARP as usize];
        words.iter().for_each(|word| banks[(word % (128 / word_size)) as usize] += 1);
        banks.into_iter().max().unwrap_or(1)
    }
}

impl<'a> Planner<'a> {
    pub(super) fn tiles(&self) -> Result<Launch> {
        let budget = self
            .strategy
            .box_bytes
            .map_or(self.strategy.tuning.box_bytes, u64::from)
            .clamp(64, 46 << 10);
        let mut best: Option<(f64, Candidate)> = None;
        let mut consider = |candidate: Candidate<'a>| {
            let cycles = self.cycles(&candidate);
            if best.as_ref().is_none_or(|(least, _)| cycles < *least) {
                best = Some((cycles, candidate));
            }
        };
        // Powers of two up to a block's threads, and then as many as fit whole.
        let whole = budget / (self.problem.options.count * self.problem.element_size());
        let limits = (0..=THREADS.ilog2()).map(|bits| 1 << bits).chain([
            whole,
            whole * 7 / 8,
            whole * 3 / 4,
            whole / 2,
            whole / 8,
        ]);
        let mut seen = Vec::new();
        for limit in limits.map(|limit| self.strategy.tuning.box_outputs.unwrap_or(limit)) {
            let granule = |axis: &Axis| {
                if limit > THREADS {
                    WARP.into()
                } else {
                    SECTOR.div_ceil(axis.step.data.max(1) as u64)
                }
            };
            let kept = Cover::new(&self.problem.kept, limit, granule);
            if !seen.contains(&kept.len()) {
                seen.push(kept.len());
                for lane_bits in 0..=WARP.ilog2() {
                    (0..2)
                        .filter_map(|padded| self.candidate(&kept, lane_bits, padded, budget))
                        .for_each(&mut consider);
                }
            }
        }
        match best {
            Some((_, candidate)) => self.launch_candidate(&candidate),
            None => unreachable!("a box of one element always fits"),
        }
    }

    /// Fills `budget` bytes with elements of the outputs in `kept`. The outermost `padded` axes that
    /// could lie within a run count runs instead, which changes how they meet the banks.
    fn candidate(
        &self,
        kept: &Cover<'a>,
        lane_bits: u32,
        padded: usize,
        budget: u64,
    ) -> Option<Candidate<'a>> {
        let size = self.problem.element_size();
        let slots = kept.len().min(THREADS >> lane_bits);
        let most_layers = (THREADS >> lane_bits) / slots;
        let mut limit = budget / size / kept.len();
        let (reduced, staging) = loop {
            let reduced =
                Cover::new(&self.problem.reduced, limit, |_| (TILE * most_layers) << lane_bits);
            let axes = [&kept.inside[..], &reduced.inside[..]].concat();
            let mut staging = Staging::new(axes.clone(), size, usize::MAX);
            if padded > 0 {
                staging = Staging::new(
                    axes,
                    size,
                    staging.run_axes.checked_sub(padded).filter(|&left| left > 0)?,
                );
            }
            // Padding may take a little more, up to what a block can have.
            if staging.shared_bytes <= (budget + budget / 8).min(48 << 10) {
                break (reduced, staging);
            }
            limit =
                Some(reduced.len() * budget / staging.shared_bytes).filter(|&limit| limit > 0)?;
        };
        let takes_passes = kept.len() > slots;
        let line = (kept.inside.len()..staging.axes.len())
            .rev()
            .max_by_key(|&index| staging.axes[index].extent)?;
        let line_length = staging.axes[line].extent;
        if (takes_passes && reduced.count() > 1) || line_length < 1 << lane_bits {
            return None;
        }
        let layers = most_layers.min((line_length >> lane_bits).div_ceil(TILE));
        let team = Team { slots: Divisor::new(slots), lane_bits, layers: layers as u32 };
        let ways =
            self.ways(kept.count(), slots, reduced.count(), self.capacity(staging.shared_bytes));
        Some(Candidate { kept: kept.clone(), reduced, staging, line, team, ways })
    }

    /// Roughly how long `candidate` takes.
    fn cycles(&self, candidate: &Candidate) -> f64 {
        let Candidate { kept, reduced, staging, team, ways, .. } = candidate;
        let size = self.problem.element_size();
        let (members, slots) = (u64::from(team.members()), team.slots.get());
        let (warps, busy_warps) =
            (THREADS / u64::from(WARP), (slots * members).div_ceil(WARP.into()));
        let passes = kept.len().div_ceil(slots);
        let steps = reduced.count().div_ceil(*ways);
        let locating = |axes: usize| axes.saturating_sub(1) as u64 * cost::EXTRA_AXIS;

        // Instructions of one warp, in one block.
        let copy_lanes = 1 << candidate.copy_lane_bits();
        let copies = (staging.run_bytes / VECTOR + 1).div_ceil(copy_lanes);
        let per_run = cost::RUN + locating(staging.runs.len()) + copies * cost::COPY;
        let copying = cost::BLOCK
            + steps * (cost::BOX + staging.run_count().div_ceil(THREADS / copy_lanes) * per_run);
        let line_length = staging.axes[candidate.line].extent;
        let (lines, share) = (reduced.len() / line_length, line_length.div_ceil(members));
        let per_line = cost::LINE
            + locating(reduced.inside.len() - 1)
            + share / TILE * cost::TILE
            + share % TILE * cost::LOOSE_ELEMENT;
        let layer_merges = u64::from(team.layers.next_power_of_two().ilog2());
        let per_output = cost::OUTPUT
            + u64::from(team.lane_bits) * cost::LANE_MERGE
            + layer_merges * cost::LAYER_MERGE;
        let folding =
            passes * (steps * (locating(kept.inside.len()) + lines * per_line) + per_output);

        // Cycles that one block takes of each resource.
        let is_aligned = staging
            .runs
            .iter()
            .map(|axis| axis.step.tag as u64)
            .chain([staging.run_bytes])
            .all(|bytes| bytes.is_multiple_of(SECTOR));
        let fetched =
            (staging.run_bytes + if is_aligned { 0 } else { SECTOR }) as f64 + cost::RUN_BYTES;
        let stores_scatter =
            kept.inside.iter().all(|axis| axis.step.tag.abs() != 1 || axis.extent < 4);
        let stored = kept.len() as f64
            * if stores_scatter {
                cost::SCATTERED_STORE_BYTES
            } else {
                self.problem.output_size() as f64
            };
        let memory =
            ((steps * staging.run_count()) as f64 * fetched + stored) / cost::BYTES_PER_CYCLE;
        let issue = (copying * warps + folding * busy_warps) as f64 / cost::ISSUED_PER_CYCLE;
        let banks = (steps
            * (passes * busy_warps * lines * share * candidate.bank_conflicts(size)
                + staging.shared_bytes / 128)) as f64;
        let latency = steps as f64 * cost::MEMORY_LATENCY
            + (copying + folding) as f64 * cost::INSTRUCTION_LATENCY;

        let blocks = (kept.count() * ways) as f64;
        let each = blocks / f64::from(self.chip.multiprocessors);
        let waves = (blocks / self.capacity(staging.shared_bytes) as f64).max(1.0);
        // Resources overlap, but never perfectly.
        let busy = [memory * each, issue * each, banks * each, latency * waves]
            .map(|cycles| cycles.powi(3))
            .iter()
            .sum::<f64>()
            .cbrt();
        let gathering = self.fan_in(*ways, members).div_ceil(4 * members) as f64 * cost::L2_LATENCY;
        busy + f64::from(split::levels(*ways, members)) * (cost::HANDOVER_LATENCY + gathering)
    }

    fn launch_candidate(&self, candidate: &Candidate) -> Result<Launch> {
        let Candidate { kept, reduced, staging, line, team, ways } = candidate;
        let first_reduced = kept.inside.len();
        let lines: Vec<Axis> = (first_reduced..staging.axes.len())
            .filter(|index| index != line)
            .map(|index| staging.axes[index])
            .collect();
        let (lines, line_axis) = (Axes::new(&lines), staging.axes[*line]);
        let tile_size = |extent: u64| {
            staging.size(
                kept.cut(),
                extent,
                kept.len() / kept.inside[kept.cut()].extent * extent,
                1,
            )
        };
        let cut = first_reduced + reduced.cut();
        let step_size = |extent: u64| {
            if cut == *line {
                staging.size(cut, extent, extent, lines.count)
            } else {
                staging.size(
                    cut,
                    extent,
                    line_axis.extent,
                    lines.count / staging.axes[cut].extent * extent,
                )
            }
        };
        // An outermost axis with one position would only cost each output a division.
        let outputs = candidate.outputs();
        let outputs =
            if outputs[kept.cut()].extent == 1 { &outputs[..kept.cut()] } else { outputs };
        let params = tiles::Params {
            job: self.job(*team, *ways),
            copy: Copying {
                input_span: self.problem.span.len() as u64,
                box_span: staging.span,
                lane_bits: candidate.copy_lane_bits().into(),
            },
            line_step: line_axis.step,
            tiles: kept.boxes(tile_size),
            steps: reduced.boxes(step_size),
            outputs: Axes::new(outputs),
            lines,
            runs: Axes::new(&staging.runs),
        };
        self.launch(kept.count(), staging.shared_bytes, Params::Tiles(params))
    }
}
