//! The planner's thresholds, each with its reason, and the choices that tests may force.

/// A way to walk memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
    /// Contiguous runs, read into registers.
    Rows,
    /// Boxes in shared memory: the short kernel or the tiles kernel, whichever suits.
    Tiles,
    /// Any strides.
    Strided,
    /// The fewest instructions, for a small input with few outputs.
    Small,
}

/// Choices to force on the planner, so that small inputs can reach every path.
#[derive(Clone, Copy, Debug, Default)]
pub struct Strategy {
    /// The kernel, where the layout and the entry table allow it.
    pub kernel: Option<Kernel>,
    /// Blocks that share each output.
    pub ways: Option<u32>,
    /// Blocks in a group of the tree that merges them.
    pub fan_in: Option<u32>,
    /// The size of the tiles kernel's box.
    pub box_bytes: Option<u32>,
    /// Thresholds.
    pub tuning: Tuning,
}

/// The planner's thresholds.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// Up to here the time is one trip to memory whatever the kernel, so the simplest is best.
    pub small_input_bytes: u64,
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
    /// How many cheaper boxes to pass over, wrapping round: tests reach those that a new price might choose.
    pub passed_over: usize,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            small_input_bytes: 2 << 20,

            min_aligned_run_bytes: 512,
            min_output_bytes: 2048,
            min_misaligned_run_bytes: 4096,
            loads_per_thread: 48,
            loads_per_block_thread: 16,

            resident_blocks: None,
            multiprocessors: None,
            box_outputs: None,
            passed_over: 0,
        }
    }
}
