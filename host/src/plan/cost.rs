//! A rough model of how long the short and tiles kernels take. It only has to rank candidates.

use warpfold_kernels::collective::{Seat, partial_bytes};
use warpfold_kernels::index::{Axes, Axis};
use warpfold_kernels::kernel::brief;
use warpfold_kernels::simt::WARP;

use super::boxes::CACHE_LINE;
use super::candidates::{Candidate, THREADS};
use super::{SECTOR, VECTOR, split};

// What one multiprocessor gets through.
const BYTES_PER_CYCLE: f64 = 14.0;
const L2_BYTES_PER_CYCLE: f64 = 32.0;
const ISSUED_PER_CYCLE: f64 = 4.0;

// Bytes that memory could have delivered while it turned to another run, to another stretch of the
// result, or to one that does not fill a sector.
const RUN_BYTES: f64 = 16.0;
const STORE_BYTES: f64 = 70.0;
const PARTIAL_STORE_BYTES: f64 = 90.0;

/// DRAM is read in pieces of this size. Long-lived blocks drift apart, so a piece that two of them
/// share may have left L2 before the second wants it.
const DRAM_BURST: u64 = 64;

/// Bytes in one word of every bank of shared memory.
const BANK_ROW: u64 = 128;

/// How much longer a copy takes if its runs do not keep their places in cache lines.
const SPLIT_LINE_FACTOR: f64 = 1.05;

// Cycles of waiting.
const MEMORY_LATENCY: f64 = 1500.0;
const HANDOVER_LATENCY: f64 = 8000.0;
const L2_LATENCY: f64 = 1200.0;
const INSTRUCTION_LATENCY: f64 = 4.0;

// Instructions of one warp.
const PER_SHORT_BLOCK: u64 = 60;
const PER_TILES_BLOCK: u64 = 200;
const PER_BOX: u64 = 80;
const PER_RUN: u64 = 22;
const PER_COPY: u64 = 13;
const PER_LINE: u64 = 46;

const PER_LOAD: u64 = 4;
const PER_OUTPUT: u64 = 90;
const PER_BRIEF_OUTPUT: u64 = 45;
const PER_LOCATED_OUTPUT: u64 = 35;

const PER_LAYER_MERGE: u64 = 60;
const PER_EXTRA_AXIS: u64 = 26;

impl Candidate<'_> {
    /// Bytes that a thread reads from shared memory at once.
    fn load_bytes(&self) -> u64 {
        if self.has_vector_lines { VECTOR } else { self.planner.problem.element_size() }
    }

    /// Threads that share a line, and sets of them that take different lines.
    fn spread(&self) -> (u64, u64) {
        let team = &self.team;
        if self.layers_take_lines {
            (1 << team.lane_bits, team.layers.into())
        } else {
            (team.members().into(), 1)
        }
    }

    /// Where a thread's first element is, from its output's, if those of a line are `gap` apart.
    fn member_offset(&self, seat: Seat, gap: u64) -> u64 {
        let (member, (along, _)) = (u64::from(seat.member), self.spread());
        let mut others =
            (self.kept.inside.len()..self.staging.axes.len()).filter(|&index| index != self.line);
        let line_gap = others.next().map_or(0, |index| self.staging.axes[index].step.data as u64);
        member % along * gap + member / along * line_gap
    }

    /// The cycles of shared memory that the first warp's first load takes.
    pub(super) fn bank_conflicts(&self) -> u64 {
        let outputs = Axes::new(&self.outputs());
        let gap = if self.has_vector_lines {
            VECTOR
        } else {
            self.staging.axes[self.line].step.data as u64
        };
        let word_size = self.load_bytes().max(4);
        let staggered = self.brief.map(|brief| (brief, self.elements().0));
        let stagger = |lane: u32| {
            staggered.as_ref().map_or(0, |(brief, elements)| {
                let (offset, _) = elements.locate_small(
                    (lane >> brief.stagger_shift) * brief::tile(self.planner.entry.work),
                );
                u64::from(brief.origin.wrapping_add(offset))
            })
        };
        let word = |lane: u32| {
            let seat = self.team.seat(lane);
            (u64::from(seat.slot) < outputs.count && seat.layer < self.team.layers).then(|| {
                let output = u64::from(outputs.locate_small(seat.slot).0);
                (output + self.member_offset(seat, gap) + stagger(lane)) / word_size
            })
        };
        // Loads wider than a bank are served a half or a quarter of the warp at a time.
        let lanes = (BANK_ROW / word_size) as u32;
        let most_in_one_bank = |first: u32| {
            let mut words: Vec<u64> = (first..first + lanes).filter_map(word).collect();
            words.sort_unstable();
            words.dedup();
            let mut banks = [0; WARP as usize];
            words.iter().for_each(|word| banks[(word % u64::from(lanes)) as usize] += 1);
            banks.into_iter().fold(0, u64::max)
        };
        (0..WARP).step_by(lanes as usize).map(most_in_one_bank).sum()
    }

    /// The tiles and loads that a warp spends on a line, of which its lanes have `fewest` or `most`
    /// loads. It takes every size of tile as often as any of them does.
    fn tiles_and_loads(&self, fewest: u64, most: u64) -> (u64, u64) {
        if self.has_vector_lines {
            return (most, most);
        }
        let (mut left, mut tiles, mut loads) = ([fewest, most], 0, 0);
        for size in [self.planner.tile(), 4, 2, 1] {
            let count = left[0].max(left[1]) / size;
            (left, tiles, loads) =
                (left.map(|left| left % size), tiles + count, loads + count * size);
        }
        (tiles, loads)
    }

    /// How many of a box's outputs in a row are neighbours in the result.
    fn contiguous_outputs(&self) -> u64 {
        let mut outputs = 1;
        for axis in self.outputs() {
            if axis.step.tag.unsigned_abs() != outputs {
                break;
            }
            outputs *= axis.extent;
        }
        outputs
    }

    /// Roughly how long it takes.
    pub(super) fn cycles(&self) -> f64 {
        let Candidate { planner, kept, reduced, staging, team, ways, .. } = self;
        let (members, slots) = (u64::from(team.members()), team.slots.get());
        let steps = reduced.count().div_ceil(*ways);
        // Outputs whose elements are listed come in laps, each with a warp's spare lanes at its end.
        let lap = self.brief.map_or(kept.len(), |brief| brief.lap.into());
        let laps = kept.len().div_ceil(lap);
        let (passes, warp_passes) = (lap.div_ceil(slots), (lap * members).div_ceil(WARP.into()));
        let locating = |axes: usize| axes.saturating_sub(1) as u64 * PER_EXTRA_AXIS;

        // Instructions of one warp: to copy a block's boxes, and to make one pass over them.
        let copy_lanes = 1 << self.copy_lane_bits();
        let copies = staging.run_bytes.div_ceil(VECTOR).div_ceil(copy_lanes);
        let locating_run =
            if staging.runs.len() == 2 { PER_EXTRA_AXIS / 2 } else { locating(staging.runs.len()) };
        let per_run = PER_RUN + locating_run + copies * PER_COPY;
        let (per_block, burst) = match planner.is_short() {
            true => (PER_SHORT_BLOCK, SECTOR),
            false => (PER_TILES_BLOCK, DRAM_BURST),
        };
        let copying = per_block
            + steps * (PER_BOX + staging.run_count().div_ceil(THREADS / copy_lanes) * per_run);
        let (line_length, per_load) =
            (staging.axes[self.line].extent, self.load_bytes() / planner.problem.element_size());
        let (along, across) = self.spread();
        let (lines, loads) = (
            (reduced.len() / line_length).div_ceil(across),
            line_length.div_ceil(along * per_load),
        );
        let work = planner.entry.work;
        let (tiles, loads) = self.tiles_and_loads(line_length / (along * per_load), loads);
        let per_line = PER_LINE
            + locating(reduced.inside.len() - 1)
            + tiles * work.tile
            + loads * (PER_LOAD + per_load * work.absorb);
        let merging = u64::from(team.lane_bits) * work.merge
            + u64::from(team.layers.next_power_of_two().ilog2()) * (PER_LAYER_MERGE + work.merge);
        let per_pass = if self.brief.is_some() {
            let tiles = reduced.len().div_ceil(brief::GROUP.into());
            let tiles = tiles - reduced.len() / 8 * u64::from(brief::tile(work) == 8);
            let per_output =
                tiles * work.tile + reduced.len() * (PER_LOAD + work.absorb) + PER_BRIEF_OUTPUT;
            PER_LOCATED_OUTPUT + locating(kept.inside.len()) + laps * per_output
        } else {
            steps * lines * per_line + locating(kept.inside.len()) + merging + PER_OUTPUT
        };

        // Cycles that one block takes of each resource.
        let strides = staging.runs.iter().map(|axis| axis.step.tag as u64);
        let alignment =
            1 << strides.fold(staging.run_bytes, |bits, stride| bits | stride).trailing_zeros();
        let overfetch = burst.saturating_sub(alignment);
        let fetched = (steps * staging.run_count()) as f64
            * ((staging.run_bytes + overfetch) as f64 + RUN_BYTES);
        let contiguous = self.contiguous_outputs();
        let store = contiguous * planner.problem.output_size() as u64;
        let stored = kept.len() as f64 / contiguous as f64
            * (store as f64 + if store < SECTOR { PARTIAL_STORE_BYTES } else { STORE_BYTES });
        let keeps_lines = |axis: &Axis| (axis.step.data - axis.step.tag) % CACHE_LINE as i64 == 0;
        let waste = if staging.runs.iter().all(keeps_lines) { 1.0 } else { SPLIT_LINE_FACTOR };
        let memory = (fetched * waste + stored) / BYTES_PER_CYCLE;
        let issue = (copying * THREADS / u64::from(WARP) + per_pass * warp_passes) as f64
            / ISSUED_PER_CYCLE;
        let banks = (steps
            * (laps * warp_passes * lines * loads * self.bank_conflicts()
                + staging.shared_bytes / BANK_ROW)) as f64;
        let working = (copying + passes * per_pass) as f64 * INSTRUCTION_LATENCY;
        let latency = MEMORY_LATENCY + working.max((steps - 1) as f64 * MEMORY_LATENCY);

        let blocks = (kept.count() * ways) as f64;
        let each = blocks / f64::from(planner.chip.multiprocessors);
        let waves = (blocks / planner.capacity(self.shared_bytes()) as f64).max(1.0);
        // Resources overlap, but never perfectly. Memory is shared by the whole chip; for the
        // others, the busiest multiprocessor sets the time.
        let cubes = [memory * each, issue * each.ceil(), banks * each.ceil(), latency * waves]
            .map(|cycles| cycles.powi(3));
        let fan_in = planner.fan_in(*ways, members);
        let gathered = fan_in * slots * partial_bytes(planner.entry.state_size) as u64;
        let gathering =
            fan_in.div_ceil(4 * members) as f64 * L2_LATENCY + gathered as f64 / L2_BYTES_PER_CYCLE;
        cubes.iter().sum::<f64>().cbrt()
            + f64::from(split::levels(*ways, members)) * (HANDOVER_LATENCY + gathering)
    }
}
