//! A rough model of how long the short and columns kernels take. It only has to order a few candidates.

use bytemuck::{Pod, Zeroable};
use warpfold_kernels::collective::partial_bytes;
use warpfold_kernels::kernel::boxes::RunAxis;
use warpfold_kernels::kernel::per_thread;
use warpfold_kernels::simt::WARP;

use super::banks::{BANK_ROW, fewest_conflicts};
use super::candidates::{Candidate, Shape, THREADS};
use super::geometry::CACHE_LINE;
use super::{Planner, SECTOR, VECTOR, split};

/// What memory delivers to one multiprocessor in a cycle. It sets the scale of prices.
const BYTES_PER_CYCLE: u64 = 16;
const L2_BYTES_PER_CYCLE: u64 = 32;

/// What things cost. These are weights, not measurements: `benches/examples/fit-weights.rs` fits them.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Weights {
    // Bytes that memory could have delivered while it turned to another run, or to another stretch
    // of the result. The shortest stretches cost the least each, because L2 merges them.
    run_bytes: u64,
    least_store_bytes: u64,
    most_store_bytes: u64,
    // How much longer a copy takes if its runs do not keep their places in cache lines.
    split_line_percent: u64,
    // Instructions that a multiprocessor issues in 1000 cycles.
    issued_per_kilocycle: u64,
    // Cycles of waiting.
    memory_latency: u64,
    handover_latency: u64,
    l2_latency: u64,
    instruction_latency: u64,
    // Instructions of one warp.
    per_short_block: u64,
    per_columns_block: u64,
    per_box: u64,
    per_run: u64,
    per_copy: u64,
    per_line: u64,
    per_load: u64,
    per_output: u64,
    per_listed_output: u64,
    per_located_output: u64,
    per_layer_merge: u64,
    per_extra_axis: u64,
}

impl Weights {
    /// Fitted on an H100.
    pub const FITTED: Self = Self {
        run_bytes: 32,
        least_store_bytes: 40,
        most_store_bytes: 96,
        split_line_percent: 15,
        issued_per_kilocycle: 5000,
        memory_latency: 1400,
        handover_latency: 7000,
        l2_latency: 1000,
        instruction_latency: 6,
        per_short_block: 60,
        per_columns_block: 150,
        per_box: 70,
        per_run: 20,
        per_copy: 6,
        per_line: 64,
        per_load: 2,
        per_output: 140,
        per_listed_output: 30,
        per_located_output: 40,
        per_layer_merge: 32,
        per_extra_axis: 48,
    };

    /// Instructions to turn an index into an offset along so many axes, beyond those for one.
    fn locating(&self, axes: usize) -> u64 {
        axes.saturating_sub(1) as u64 * self.per_extra_axis
    }
}

#[derive(Clone, Copy)]
pub(super) struct Price {
    pub cycles: f64,
    /// Whether bank conflicts take most of that time.
    pub is_bound_by_banks: bool,
}

impl Price {
    pub const IMPOSSIBLE: Self = Self { cycles: f64::INFINITY, is_bound_by_banks: false };

    pub fn min(self, other: Self) -> Self {
        if other.cycles < self.cycles { other } else { self }
    }
}

impl Planner<'_> {
    /// The price of only reading the input and writing the result.
    pub(super) fn least_cycles(&self) -> f64 {
        let bytes = self.problem.input_bytes() as f64 + self.problem.result_bytes() as f64;
        bytes / (BYTES_PER_CYCLE * u64::from(self.chip.multiprocessors)) as f64
    }
}

impl Candidate<'_> {
    /// Bytes that a thread reads from shared memory at once.
    pub(super) fn load_bytes(&self) -> u64 {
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

    /// Bytes before a run, at most, if it is fetched from a multiple of `granule`.
    fn slack(&self, granule: u64) -> u64 {
        let strides = self.shape.staging.runs.iter().map(|axis| axis.global);
        let bits = strides.fold(self.shape.staging.run_bytes, |bits, stride| bits | stride);
        granule.saturating_sub(1 << bits.trailing_zeros())
    }

    /// Instructions of one warp to start a block and copy its boxes.
    fn copying(&self, weights: &Weights) -> u64 {
        let (staging, lanes) = (&self.shape.staging, 1 << self.copy_lane_bits());
        let (slack, locating) = match staging.runs.len() {
            0 => (0, 0),
            2 => (self.slack(self.copy_alignment()), weights.per_extra_axis / 2),
            axes => (self.slack(self.copy_alignment()), weights.locating(axes)),
        };
        let copies = (staging.run_bytes + slack).div_ceil(VECTOR * lanes);
        let per_run = weights.per_run + locating + copies * weights.per_copy;
        let per_box = weights.per_box + staging.run_count().div_ceil(THREADS / lanes) * per_run;
        let per_block = if self.planner.is_short() {
            weights.per_short_block
        } else {
            weights.per_columns_block
        };
        per_block + self.shape.steps() * per_box
    }

    /// The instructions, and the loads from shared memory, of one warp's pass over a block's boxes.
    fn pass(&self, weights: &Weights) -> (u64, u64) {
        let (Candidate { planner, team, .. }, Shape { kept, reduced, staging, .. }) =
            (self, &*self.shape);
        let (work, finding) = (planner.entry.work, weights.locating(self.outputs().count()));
        if let Some(per_thread) = self.per_thread {
            let (len, batch) = (reduced.len(), u64::from(per_thread::batch(work)));
            let batches = len / batch + (len % batch).div_ceil(per_thread::GROUP.into());
            let per_output = batches * work.batch
                + len * (weights.per_load + work.absorb)
                + weights.per_listed_output;
            let laps = kept.len().div_ceil(per_thread.lap.into());
            return (weights.per_located_output + finding + laps * per_output, laps * len);
        }
        let (length, per_load) =
            (staging.axes[self.line].extent, self.load_bytes() / planner.problem.element_size());
        let (along, across) = self.spread();
        let lines = self.shape.steps() * (reduced.len() / length).div_ceil(across);
        let (batches, loads) =
            self.batches_and_loads(length / (along * per_load), length.div_ceil(along * per_load));
        let per_line = weights.per_line
            + weights.locating(reduced.inside().len() - 1)
            + batches * work.batch
            + loads * (weights.per_load + per_load * work.absorb);
        let merging = u64::from(team.lane_bits) * work.merge
            + u64::from(team.layers.next_power_of_two().ilog2())
                * (weights.per_layer_merge + work.merge);
        (lines * per_line + finding + merging + weights.per_output, lines * loads)
    }

    /// Bytes that memory could have moved in the time of one block's loads and stores.
    fn traffic(&self, weights: &Weights) -> f64 {
        let staging = &self.shape.staging;
        let per_run = staging.run_bytes + self.slack(SECTOR) + weights.run_bytes;
        let keeps_lines = |axis: &RunAxis| axis.shared % CACHE_LINE == axis.global % CACHE_LINE;
        let waste = if staging.runs.iter().all(keeps_lines) {
            1.0
        } else {
            1.0 + weights.split_line_percent as f64 / 100.0
        };
        let contiguous = self.contiguous_outputs();
        let stretch = contiguous * self.planner.problem.output_size() as u64;
        let stored = self.shape.kept.len() / contiguous
            * (stretch + (weights.least_store_bytes + stretch).min(weights.most_store_bytes));
        (self.shape.steps() * staging.run_count() * per_run) as f64 * waste + stored as f64
    }

    /// Roughly how long it takes.
    pub(super) fn price(&self, weights: &Weights) -> Price {
        let (Candidate { planner, team, .. }, Shape { kept, staging, parts, .. }) =
            (self, &*self.shape);
        let (members, slots, steps) =
            (u64::from(team.members()), team.slots.get(), self.shape.steps());
        // The per-thread path's passes each take an output from every lap.
        let outputs = self.per_thread.map_or(kept.len(), |per_thread| per_thread.lap.into());
        let (passes, warp_passes) =
            (outputs.div_ceil(slots), (outputs * members).div_ceil(WARP.into()));
        let (copying, (per_pass, loads)) = (self.copying(weights), self.pass(weights));

        // Cycles that one block takes of each resource.
        let memory = self.traffic(weights) / BYTES_PER_CYCLE as f64;
        let issue = (copying * THREADS / u64::from(WARP) + per_pass * warp_passes) as f64 * 1000.0
            / weights.issued_per_kilocycle as f64;
        let banks =
            (warp_passes * loads * self.conflicts + steps * staging.shared_bytes / BANK_ROW) as f64;
        let working = (copying + passes * per_pass) * weights.instruction_latency;
        let latency = weights.memory_latency + working.max((steps - 1) * weights.memory_latency);

        let blocks = (kept.count() * parts) as f64;
        let each = blocks / f64::from(planner.chip.multiprocessors);
        let waves = (blocks / planner.capacity(self.shared_bytes()) as f64).max(1.0);
        // Memory is shared by the whole chip; for the others, the busiest multiprocessor sets the time.
        let banks = banks * each.ceil();
        let times = [memory * each, issue * each.ceil(), banks, latency as f64 * waves];
        // Resources overlap, but never perfectly: their times are added as a norm of order 6.
        let reading = times.iter().map(|cycles| cycles.powi(6)).sum::<f64>().sqrt().cbrt();
        let has_conflicts = self.conflicts > fewest_conflicts(self.load_bytes());
        Price {
            cycles: reading + self.handover(weights) as f64,
            is_bound_by_banks: has_conflicts && banks > 0.7 * reading,
        }
    }

    /// Cycles to merge the parts of a split.
    fn handover(&self, weights: &Weights) -> u64 {
        let (parts, members) = (self.shape.parts, u64::from(self.team.members()));
        if parts == 1 {
            return 0;
        }
        let fan_in = self.planner.fan_in(parts, members);
        let state_bytes = partial_bytes(self.planner.entry.state_size) as u64;
        let gathering = fan_in.div_ceil(4 * members) * weights.l2_latency
            + fan_in * self.team.slots.get() * state_bytes / L2_BYTES_PER_CYCLE;
        u64::from(split::levels(parts, members)) * (weights.handover_latency + gathering)
    }
}
