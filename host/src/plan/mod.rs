//! The planner: a pure function from a problem to launches. It knows nothing of CUDA, and never
//! copies or transposes the input.

mod banks;
mod boxes;
mod candidates;
mod cost;
mod explain;
mod geometry;
mod groups;
mod launch;
mod list;
mod pairs;
mod per_thread;
mod recompute;
mod search;
mod select;
mod small;
mod split;
mod tuning;
mod walk;

pub(crate) use boxes::prices;
use bytemuck::Zeroable;
pub use cost::Weights;
pub(crate) use explain::Explanation;
#[cfg(any(feature = "gpu", feature = "emulator"))]
pub(crate) use launch::Buffers;
pub(crate) use launch::{Launch, Params};
pub use tuning::{Kernel, Strategy, Tuning};
use warpfold_kernels::collective::{Split, Team};
use warpfold_kernels::entry::Entry;
use warpfold_kernels::fold::Count;
use warpfold_kernels::index::{Axis, Divisor, MAX_AXES};
use warpfold_kernels::kernel::vacancy::Vacancy;
use warpfold_kernels::kernel::{Doubts, Job, Kind};
use warpfold_kernels::options::Options;

use crate::computation::Computation;
use crate::problem::{Problem, memory_order};
use crate::{Error, Result};

/// Bytes in the widest load.
const VECTOR: u64 = 16;
/// Bytes in the smallest piece of memory that a GPU fetches.
const SECTOR: u64 = 32;
/// The start of a workspace is zeroed once. It holds tickets and flags, which launches put back to
/// zero, and between them the tally of recomputed work.
pub(crate) const TALLY_OFFSET: u64 = split::MAX_BLOCKS * 4;
const FLAGS_OFFSET: u64 = TALLY_OFFSET + 128;
pub(crate) const ZEROED_BYTES: usize = (FLAGS_OFFSET + recompute::MAX_FLAGS * 4) as usize;
const MOST_DOUBLED: usize = 32 << 20;
/// Sizes of a large workspace from one power of two to the next.
const GROWTH_STEPS: usize = 16;

/// The most shared memory that a block asks for.
pub(crate) const MAX_SHARED_BYTES: u64 = 56 << 10;
/// The driver keeps this much more for each block.
const RESERVED_SHARED_BYTES: u64 = 1024;

/// What the planner knows of a GPU.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Chip {
    pub multiprocessors: u32,
    /// Shared memory in each.
    pub shared_bytes: u32,
}

impl Chip {
    pub const H100: Self = Self { multiprocessors: 132, shared_bytes: 228 << 10 };

    /// The chip that `strategy` says to plan for.
    fn tuned(self, strategy: &Strategy) -> Self {
        Self {
            multiprocessors: strategy.tuning.multiprocessors.unwrap_or(self.multiprocessors),
            ..self
        }
    }
}

/// The launches that solve a problem, in order. There are none if it has no outputs.
#[derive(Clone, Debug, Default)]
pub(crate) struct Plan {
    pub launches: Vec<Launch>,
    /// The scratch memory that they share.
    pub scratch_bytes: usize,
    /// What the start of that must hold before the first.
    pub preload: Vec<u8>,
}

impl Plan {
    pub fn new(problem: &Problem, chip: Chip, strategy: &Strategy) -> Result<Self> {
        if problem.outputs == 0 {
            return Ok(Self::default());
        }
        check_axes(problem.kept.len().max(problem.reduced.len()))?;
        let chip = chip.tuned(strategy);
        if let Some(selection) = &problem.selection {
            return Self::selecting(problem, selection, chip, strategy);
        }
        let planner = |kind: Kind| Planner::new(problem, chip, strategy, kind);
        let strided = planner(Kind::Strided).expect("every fold has this kernel");
        let fast = match strategy.kernel.unwrap_or_else(|| strided.choose_kernel()) {
            Kernel::Rows if has_contiguous_runs(problem) => {
                planner(Kind::Rows).map(|planner| planner.rows())
            }
            Kernel::Boxes if problem.count.elements > 0 => {
                planner(Kind::Columns).and_then(|planner| planner.boxes())
            }
            Kernel::Small => planner(Kind::Small).and_then(|planner| planner.small()),
            _ => None,
        };
        strategy.require(
            strategy.kernel.is_none_or(|kernel| fast.is_some() || kernel == Kernel::Strided),
            || format!("kernel {:?} does not take this layout, or this fold", strategy.kernel),
        )?;
        let mut first = fast.unwrap_or_else(|| strided.strided())?;
        strategy.check_split(&first.params.job().split)?;
        let Some(exact) = problem.computation.fold.exact else {
            return Ok(Self::of_splits(vec![first]));
        };
        let Job { team, split, .. } = *first.params.job();
        let tile_bytes =
            team.slots.get().min(problem.outputs) * problem.count.elements * problem.element_size();
        // The block that finishes a tile recomputes it too, unless that would leave it far too much to do alone.
        if split.parts.get() == 1
            || first.entry.kind == Kind::Small
            || problem.input_bytes() <= strategy.tuning.small_input_bytes
            || tile_bytes <= strategy.tuning.lone_tile_bytes
        {
            let merging = team.shared_bytes(exact.traits.state_size as u32);
            first.shared_bytes = first.shared_bytes.max(merging).max(first.entry.digit_bytes);
            return Ok(Self::of_splits(vec![first]));
        }
        let (ordered, origin) = recompute::in_result_order(problem);
        let second = Planner::new(&ordered, chip, strategy, Kind::Recompute)
            .expect("every fold that may doubt has this kernel")
            .recompute(origin)?;
        first.params.job_mut().doubts = second.params.job().doubts;
        Ok(Self::of_splits(vec![first, second]))
    }

    fn of_splits(launches: Vec<Launch>) -> Self {
        let scratch_bytes = launches.iter().map(Launch::split_bytes).max().unwrap_or(0);
        Self { launches, scratch_bytes, preload: Vec::new() }
    }

    /// The scratch memory to allocate in a workspace that later plans will use too. Sizes double up to
    /// the most that a plain reduction needs, so that it is replaced only a few times. Beyond that they
    /// take steps of a sixteenth at most, and waste as little.
    pub fn pooled_bytes(&self) -> usize {
        match self.scratch_bytes.next_power_of_two() {
            doubled @ ..=MOST_DOUBLED => doubled.max(64 << 10),
            doubled => self.scratch_bytes.next_multiple_of(doubled / (2 * GROWTH_STEPS)),
        }
    }

    /// The most scratch memory that a plan may need, for a pooled workspace of `bytes` in all.
    fn room_within(bytes: u64) -> u64 {
        (bytes - ZEROED_BYTES as u64) / (GROWTH_STEPS as u64 + 1) * GROWTH_STEPS as u64
    }

    pub fn entries(&self) -> Vec<&'static str> {
        self.launches.iter().map(|launch| launch.entry.name).collect()
    }
}

fn check_axes(axes: usize) -> Result<()> {
    if axes > MAX_AXES { Err(Error::TooManyAxes { axes, limit: MAX_AXES }) } else { Ok(()) }
}

/// A job with no addresses yet, whose threads and blocks share nothing.
fn lone_job(options: Options, count: Count) -> Job {
    Job {
        input: 0,
        output: 0,
        first_output: 0,
        first_position: 0,
        count,
        options,
        team: Team::zeroed(),
        split: Split::zeroed(),
        doubts: Doubts::zeroed(),
    }
}

/// What outputs with counts of their own give, where `fill` is for the empty ones.
fn vacancy(computation: &Computation, fill: Option<[u64; 2]>) -> Vacancy {
    Vacancy {
        fill: fill.unwrap_or_default(),
        fills: (fill.is_some() && !computation.options.keeps_state.is_on()).into(),
        counts_all: computation.operation.gives_an_index.into(),
    }
}

fn has_contiguous_runs(problem: &Problem) -> bool {
    problem.reduced.first().is_some_and(|run| run.step.data as u64 == problem.element_size())
}

/// Whether the axis with the smallest stride is kept, so that neighbours in memory go to different outputs.
fn is_columnar(problem: &Problem) -> bool {
    let stride = |axes: &[Axis]| axes.first().map_or(u64::MAX, memory_order);
    stride(&problem.kept) < stride(&problem.reduced)
}

/// Whether the innermost reduced axis starts and ends on vector boundaries, wherever it lies, in a
/// buffer that starts on one.
fn is_aligned(problem: &Problem) -> bool {
    let Some((run, others)) = problem.reduced.split_first() else { return false };
    let strides = problem.kept.iter().chain(others).map(|axis| axis.step.data as u64);
    strides
        .chain([run.extent * problem.element_size(), problem.span.start as u64])
        .all(|bytes| bytes.is_multiple_of(VECTOR))
}

/// Plans one launch of one entry.
#[derive(Clone, Copy)]
struct Planner<'a> {
    problem: &'a Problem,
    chip: Chip,
    strategy: &'a Strategy,
    entry: Entry,
}

impl<'a> Planner<'a> {
    /// A planner for the problem's fold under the kernel `kind`, if that pair is compiled.
    fn new(problem: &'a Problem, chip: Chip, strategy: &'a Strategy, kind: Kind) -> Option<Self> {
        let entry = problem.computation.fold.entry(kind)?;
        Some(Self { problem, chip, strategy, entry })
    }

    fn choose_kernel(&self) -> Kernel {
        let (problem, tuning) = (self.problem, &self.strategy.tuning);
        let mut axes = problem.kept.iter().chain(&problem.reduced);
        let shares_sectors = axes.any(|axis| (1..SECTOR as i64).contains(&axis.step.data));
        let long_enough = if is_aligned(problem) {
            tuning.min_aligned_run_bytes
        } else {
            tuning.min_misaligned_run_bytes
        };
        if problem.input_bytes() <= tuning.small_input_bytes {
            Kernel::Small
        } else if !shares_sectors {
            Kernel::Strided
        } else if has_contiguous_runs(problem)
            && problem.reduced[0].extent * problem.element_size() >= long_enough
            && problem.count.elements * problem.element_size()
                >= tuning.min_output_bytes >> u32::from(self.entry.work.is_heavy())
        {
            Kernel::Rows
        } else {
            Kernel::Boxes
        }
    }

    /// Blocks that the chip can run at once, if each has `shared_bytes`.
    fn capacity(&self, shared_bytes: u64) -> u64 {
        let fitting = u64::from(self.chip.shared_bytes) / (shared_bytes + RESERVED_SHARED_BYTES);
        let wanted =
            self.strategy.tuning.resident_blocks.unwrap_or(self.entry.blocks_per_multiprocessor);
        fitting.min(wanted.into()) * u64::from(self.chip.multiprocessors)
    }

    fn job(&self, team: Team, parts: u64) -> Job {
        let Problem { first_output, first_position, count, .. } = *self.problem;
        let fan_in = Divisor::new(self.fan_in(parts, team.members().into()));
        let split = Split { parts: Divisor::new(parts), fan_in, tickets: 0, partials: 0 };
        Job {
            first_output,
            first_position,
            team,
            split,
            ..lone_job(self.problem.computation.options, count)
        }
    }

    /// A launch of `tiles` tiles of outputs, whose kernel needs `shared_bytes` besides what merging does.
    fn launch(&self, tiles: u64, shared_bytes: u64, params: Params) -> Result<Launch> {
        let Job { team, split, .. } = params.job();
        let blocks = tiles * split.parts.get();
        let shared_bytes = team.shared_bytes(self.entry.state_size as u32).max(shared_bytes as u32);
        // The rows kernel needs room for digits only if it settles its own doubts.
        let digits = if self.entry.kind == Kind::Rows { 0 } else { self.entry.digit_bytes };
        let shared_bytes = shared_bytes.max(digits);
        Launch::new(Some(self.problem.computation.fold), self.entry, blocks, shared_bytes, params)
    }
}

/// The largest power of two that is at most `value`, or 1.
fn floor_power_of_two(value: u64) -> u64 {
    1 << value.max(1).ilog2()
}
