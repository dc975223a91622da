//! A rough model of how long the short and columns kernels take. It only has to order candidates, so its
//! constants are weights, not measurements: `docs/performance.md` says how they were fitted.

use warpfold_kernels::collective::{Seat, partial_bytes};
use warpfold_kernels::index::Axes;
use warpfold_kernels::kernel::boxes::RunAxis;
use warpfold_kernels::kernel::per_thread;
use warpfold_kernels::simt::WARP;

use super::candidates::{Candidate, THREADS};
use super::geometry::CACHE_LINE;
use super::{SECTOR, VECTOR, split};

// What one multiprocessor gets through.
const BYTES_PER_CYCLE: f64 = 16.0;
const L2_BYTES_PER_CYCLE: f64 = 32.0;
const ISSUED_PER_CYCLE: f64 = 5.0;

// Bytes that memory could have delivered while it turned to another run, or to another stretch of
// the result. The shortest stretches cost the least each, because L2 merges them.
const RUN_BYTES: u64 = 32;
const LEAST_STORE_BYTES: u64 = 40;
const MOST_STORE_BYTES: u64 = 96;

/// Bytes in one word of every bank of shared memory.
const BANK_ROW: u64 = 128;

/// How much longer a copy takes if its runs do not keep their places in cache lines.
const SPLIT_LINE_FACTOR: f64 = 1.15;

/// Resources overlap, but never perfectly: their times are added as a norm of this order.
const OVERLAP: i32 = 6;

// Cycles of waiting.
const MEMORY_LATENCY: f64 = 1400.0;
const HANDOVER_LATENCY: f64 = 7000.0;
const L2_LATENCY: f64 = 1000.0;
const INSTRUCTION_LATENCY: f64 = 6.0;

// Instructions of one warp.
const PER_SHORT_BLOCK: u64 = 60;
const PER_COLUMNS_BLOCK: u64 = 150;
const PER_BOX: u64 = 70;
const PER_RUN: u64 = 20;
const PER_COPY: u64 = 6;
const PER_LINE: u64 = 64;
const PER_LOAD: u64 = 2;
const PER_OUTPUT: u64 = 140;
const PER_LISTED_OUTPUT: u64 = 30;
const PER_LOCATED_OUTPUT: u64 = 40;
const PER_LAYER_MERGE: u64 = 32;
const PER_EXTRA_AXIS: u64 = 48;

/// Instructions to turn an index into an offset along so many axes, beyond those for one.
fn locating(axes: usize) -> u64 {
    axes.saturating_sub(1) as u64 * PER_EXTRA_AXIS
}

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
        let staggered = self.per_thread.map(|per_thread| (per_thread, self.elements().0));
        let stagger = |lane: u32| {
            staggered.as_ref().map_or(0, |(per_thread, elements)| {
                let (offset, _) = elements.locate_small(
                    (lane >> per_thread.stagger_shift) * per_thread::batch(self.planner.entry.work),
                );
                u64::from(per_thread.origin.wrapping_add(offset))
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

    /// The batches and loads that a warp spends on a line, of which its lanes have `fewest` or `most`
    /// loads. It takes every size of batch as often as any of them does.
    fn batches_and_loads(&self, fewest: u64, most: u64) -> (u64, u64) {
        if self.has_vector_lines {
            return (most, most);
        }
        let (mut left, mut batches, mut loads) = ([fewest, most], 0, 0);
        for size in [self.planner.batch(), 4, 2, 1] {
            let count = left[0].max(left[1]) / size;
            (left, batches, loads) =
                (left.map(|left| left % size), batches + count, loads + count * size);
        }
        (batches, loads)
    }

    /// How many of a box's outputs in a row are neighbours in the result.
    fn contiguous_outputs(&self) -> u64 {
        let mut outputs = 1;
        for axis in self.outputs() {
            if axis.step.index.unsigned_abs() != outputs {
                break;
            }
            outputs *= axis.extent;
        }
        outputs
    }

    /// Boxes that a block takes in turn.
    fn steps(&self) -> u64 {
        self.reduced.count().div_ceil(self.parts)
    }

    /// Bytes before a run, at most, if it is fetched from a multiple of `granule`.
    fn slack(&self, granule: u64) -> u64 {
        let strides = self.staging.runs.iter().map(|axis| axis.global);
        let bits = strides.fold(self.staging.run_bytes, |bits, stride| bits | stride);
        granule.saturating_sub(1 << bits.trailing_zeros())
    }

    /// Instructions of one warp to start a block and copy its boxes.
    fn copying(&self) -> u64 {
        let (staging, lanes) = (&self.staging, 1 << self.copy_lane_bits());
        let (slack, locating) = match staging.runs.len() {
            0 => (0, 0),
            2 => (self.slack(self.copy_alignment()), PER_EXTRA_AXIS / 2),
            axes => (self.slack(self.copy_alignment()), locating(axes)),
        };
        let copies = (staging.run_bytes + slack).div_ceil(VECTOR * lanes);
        let per_run = PER_RUN + locating + copies * PER_COPY;
        let per_box = PER_BOX + staging.run_count().div_ceil(THREADS / lanes) * per_run;
        let per_block = if self.planner.is_short() { PER_SHORT_BLOCK } else { PER_COLUMNS_BLOCK };
        per_block + self.steps() * per_box
    }

    /// The instructions, and the loads from shared memory, of one warp's pass over a block's boxes.
    fn pass(&self) -> (u64, u64) {
        let Candidate { planner, kept, reduced, staging, team, .. } = self;
        let (work, finding) = (planner.entry.work, locating(self.outputs().len()));
        if let Some(per_thread) = self.per_thread {
            let (len, batch) = (reduced.len(), u64::from(per_thread::batch(work)));
            let batches = len / batch + (len % batch).div_ceil(per_thread::GROUP.into());
            let per_output =
                batches * work.batch + len * (PER_LOAD + work.absorb) + PER_LISTED_OUTPUT;
            let laps = kept.len().div_ceil(per_thread.lap.into());
            return (PER_LOCATED_OUTPUT + finding + laps * per_output, laps * len);
        }
        let (length, per_load) =
            (staging.axes[self.line].extent, self.load_bytes() / planner.problem.element_size());
        let (along, across) = self.spread();
        let lines = self.steps() * (reduced.len() / length).div_ceil(across);
        let (batches, loads) =
            self.batches_and_loads(length / (along * per_load), length.div_ceil(along * per_load));
        let per_line = PER_LINE
            + locating(reduced.inside.len() - 1)
            + batches * work.batch
            + loads * (PER_LOAD + per_load * work.absorb);
        let merging = u64::from(team.lane_bits) * work.merge
            + u64::from(team.layers.next_power_of_two().ilog2()) * (PER_LAYER_MERGE + work.merge);
        (lines * per_line + finding + merging + PER_OUTPUT, lines * loads)
    }

    /// Bytes that memory could have moved in the time of one block's loads and stores.
    fn traffic(&self) -> f64 {
        let staging = &self.staging;
        let per_run = staging.run_bytes + self.slack(SECTOR) + RUN_BYTES;
        let keeps_lines = |axis: &RunAxis| axis.shared % CACHE_LINE == axis.global % CACHE_LINE;
        let waste = if staging.runs.iter().all(keeps_lines) { 1.0 } else { SPLIT_LINE_FACTOR };
        let contiguous = self.contiguous_outputs();
        let stretch = contiguous * self.planner.problem.output_size() as u64;
        let stored = self.kept.len() / contiguous
            * (stretch + (LEAST_STORE_BYTES + stretch).min(MOST_STORE_BYTES));
        (self.steps() * staging.run_count() * per_run) as f64 * waste + stored as f64
    }

    /// Roughly how long it takes.
    pub(super) fn cycles(&self) -> f64 {
        let Candidate { planner, kept, staging, team, parts, .. } = self;
        let (members, slots, steps) = (u64::from(team.members()), team.slots.get(), self.steps());
        // The per-thread path's passes each take an output from every lap.
        let outputs = self.per_thread.map_or(kept.len(), |per_thread| per_thread.lap.into());
        let (passes, warp_passes) =
            (outputs.div_ceil(slots), (outputs * members).div_ceil(WARP.into()));
        let (copying, (per_pass, loads)) = (self.copying(), self.pass());

        // Cycles that one block takes of each resource.
        let memory = self.traffic() / BYTES_PER_CYCLE;
        let issue = (copying * THREADS / u64::from(WARP) + per_pass * warp_passes) as f64
            / ISSUED_PER_CYCLE;
        let banks = (warp_passes * loads * self.bank_conflicts()
            + steps * staging.shared_bytes / BANK_ROW) as f64;
        let working = (copying + passes * per_pass) as f64 * INSTRUCTION_LATENCY;
        let latency = MEMORY_LATENCY + working.max((steps - 1) as f64 * MEMORY_LATENCY);

        let blocks = (kept.count() * parts) as f64;
        let each = blocks / f64::from(planner.chip.multiprocessors);
        let waves = (blocks / planner.capacity(self.shared_bytes()) as f64).max(1.0);
        // Memory is shared by the whole chip; for the others, the busiest multiprocessor sets the time.
        let powers = [memory * each, issue * each.ceil(), banks * each.ceil(), latency * waves]
            .map(|cycles| cycles.powi(OVERLAP));
        let fan_in = planner.fan_in(*parts, members);
        let gathered = fan_in * slots * partial_bytes(planner.entry.state_size) as u64;
        let gathering =
            fan_in.div_ceil(4 * members) as f64 * L2_LATENCY + gathered as f64 / L2_BYTES_PER_CYCLE;
        powers.iter().sum::<f64>().powf(f64::from(OVERLAP).recip())
            + f64::from(split::levels(*parts, members)) * (HANDOVER_LATENCY + gathering)
    }
}
