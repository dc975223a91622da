//! Sharing outputs between blocks when there are too few outputs to fill the chip.

use warpfold_kernels::collective::partial_bytes;
use warpfold_kernels::kernel::Kind;

use super::Planner;

/// The most blocks in a split launch: each has a ticket in the workspace.
pub(super) const MAX_BLOCKS: u64 = 8192;
/// The most memory that their states may take.
const MAX_SCRATCH: u64 = 32 << 20;
/// Trips to memory that take as long as handing states to another block.
pub(super) const HANDOVER_TRIPS: u64 = 3;
/// With this many waves of blocks, a last one that is nearly empty costs little.
const ENOUGH_WAVES: u64 = 6;
/// States that a thread merges at one level of the tree, before another level is cheaper.
const STATES_PER_THREAD: u64 = 20;

impl Planner<'_> {
    /// Blocks for each of `tiles` tiles of `slots` outputs, where one block would need `trips` trips
    /// to memory and the chip runs `capacity` at once.
    pub(super) fn parts(&self, tiles: u64, slots: u64, trips: u64, capacity: u64) -> u64 {
        let most = MAX_BLOCKS
            .min(MAX_SCRATCH / (slots * partial_bytes(self.entry.state_size) as u64))
            / tiles;
        let one_wave = capacity / tiles;
        let parts = match self.strategy.parts {
            Some(parts) => parts.into(),
            None if trips <= HANDOVER_TRIPS => 1,
            // Its blocks usually have nothing to do, and each costs time to start.
            None if self.entry.kind == Kind::Recompute => one_wave,
            // Blocks that start together also end together, so one wave is best if it is nearly full.
            None if one_wave * tiles * 8 >= capacity * 7 => one_wave,
            None => {
                one_wave.max((ENOUGH_WAVES * capacity / tiles).min(trips / (2 * HANDOVER_TRIPS)))
            }
        };
        parts.min(most).min(trips).max(1)
    }

    /// Blocks in each group of the merging tree: as few levels as will do, of equal width.
    pub(super) fn fan_in(&self, parts: u64, members: u64) -> u64 {
        let even =
            || (parts as f64).powf(1.0 / f64::from(levels(parts, members).max(1))).ceil() as u64;
        self.strategy.fan_in.map_or_else(even, u64::from).max(4)
    }
}

/// Levels in the tree that merges `parts` blocks, where `members` threads share an output.
pub(super) fn levels(parts: u64, members: u64) -> u32 {
    (parts - 1).checked_ilog(STATES_PER_THREAD * members).map_or(0, |below| below + 1)
}
