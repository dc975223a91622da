//! The planner's thresholds, each with its reason, and the choices that tests may force.

use warpfold_kernels::collective::Split;

use crate::{Error, Result};

/// How to walk memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
    /// Contiguous runs, read into registers.
    Rows,
    /// Boxes in shared memory: the short kernel or the columns kernel, whichever suits.
    Boxes,
    /// Any strides.
    Strided,
    /// The fewest instructions, for a small input with few outputs.
    Small,
}

/// Choices to force on the planner, so that small inputs can reach every path. One that cannot
/// apply is an error.
#[derive(Clone, Copy, Debug, Default)]
pub struct Strategy {
    /// The kernel.
    pub kernel: Option<Kernel>,
    /// Blocks that share each output; on the CPU, the most jobs that do.
    pub parts: Option<u32>,
    /// Blocks in a group of the tree that merges them.
    pub fan_in: Option<u32>,
    /// The most that a box may hold, or a block read of a list.
    pub box_bytes: Option<u32>,
    /// Thresholds.
    pub tuning: Tuning,
    /// Takes the nearest choice that applies, with no error: for tests that draw cases at random.
    pub may_fall_back: bool,
}

impl Strategy {
    /// Fails with `problem` unless what was forced `holds`.
    pub(crate) fn require(&self, holds: bool, problem: impl Fn() -> String) -> Result<()> {
        if holds || self.may_fall_back {
            Ok(())
        } else {
            Err(Error::BadStrategy { problem: problem() })
        }
    }

    pub(super) fn check_split(&self, split: &Split) -> Result<()> {
        for (name, forced, planned) in
            [("parts", self.parts, split.parts), ("fan-in", self.fan_in, split.fan_in)]
        {
            let planned = planned.get();
            self.require(forced.is_none_or(|forced| u64::from(forced) == planned), || {
                format!("{name} must be {planned} here, not {forced:?}")
            })?;
        }
        Ok(())
    }
}

/// The planner's thresholds.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// Up to here the time is one trip to memory whatever the kernel, so the simplest is best.
    pub small_input_bytes: u64,
    /// Up to here one block recomputes a split tile in at most 0.3 ms, which seldom happens. A second
    /// launch would cost every call 1.5 microseconds of the GPU's, and 6 of the host's.
    pub lone_tile_bytes: u64,
    /// A run that is read into registers must pay for locating it.
    pub min_aligned_run_bytes: u64,
    /// All of an output's runs must pay for starting its threads, and for merging their lanes.
    /// A fold that does much for each element needs half as many.
    pub min_output_bytes: u64,
    /// The loose ends of a misaligned run cost a second trip to memory.
    pub min_misaligned_run_bytes: u64,
    /// Loads for each thread of an output: more pays for merging them, fewer shortens the last wave.
    pub loads_per_thread: u64,
    /// Loads for each thread of a strided block, over all its outputs, to pay for starting it.
    pub loads_per_block_thread: u64,
    /// Blocks to plan for on each multiprocessor, in place of what the entry guarantees.
    pub resident_blocks: Option<u32>,
    /// Multiprocessors to plan for, in place of the device's own.
    pub multiprocessors: Option<u32>,
    /// The only number of outputs in a box to consider.
    pub box_outputs: Option<u64>,
    /// How many cheaper boxes to pass over, wrapping round. Any but 0 also widens the search, so that
    /// tests reach the boxes that a new price might choose.
    pub passed_over: usize,
    /// Rows in a chunk of the segments kernel: a power of two.
    pub chunk_rows: Option<u64>,
    /// Sorts ids even where the table kernel would take them.
    pub always_sorts: bool,
    /// Scratch memory to plan ids for, in place of what the size of the input allows.
    pub room_for_ids: Option<u64>,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            small_input_bytes: 2 << 20,
            lone_tile_bytes: 512 << 10,

            min_aligned_run_bytes: 512,
            min_output_bytes: 2048,
            min_misaligned_run_bytes: 4096,
            loads_per_thread: 48,
            loads_per_block_thread: 16,

            resident_blocks: None,
            multiprocessors: None,
            box_outputs: None,
            passed_over: 0,
            chunk_rows: None,
            always_sorts: false,
            room_for_ids: None,
        }
    }
}
