//! Launching a kernel over a grid of blocks.

use std::cell::RefCell;

use crate::{Fault, Memory, Thread, block::Block, bus::Bus, stacks::Stacks};

const MAX_BLOCKS: u32 = i32::MAX as u32;
const MAX_BLOCK_THREADS: u64 = 1024;
const MAX_SHARED_BYTES: u32 = 227 * 1024;

/// The shape of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    /// Blocks in the grid.
    pub blocks: u32,
    /// Threads in a block, along x and y.
    pub block: (u32, u32),
    /// Shared memory for each block.
    pub shared_bytes: u32,
}

/// Runs `kernel` once for every thread of `grid`, and stops at the first fault.
pub fn launch(memory: &mut Memory, grid: Grid, kernel: impl Fn(&Thread)) -> Result<(), Fault> {
    run_grid(memory, grid, &kernel)
}

fn run_grid(memory: &mut Memory, grid: Grid, kernel: &dyn Fn(&Thread)) -> Result<(), Fault> {
    let threads = u64::from(grid.block.0) * u64::from(grid.block.1);
    if !(1..=MAX_BLOCKS).contains(&grid.blocks)
        || !(1..=MAX_BLOCK_THREADS).contains(&threads)
        || grid.shared_bytes > MAX_SHARED_BYTES
    {
        return Err(Fault::BadGrid(grid));
    }
    let threads = threads as usize;
    let mut stacks = Stacks::at_least(threads).map_err(Fault::NoStack)?;
    let bus = RefCell::new(Bus::new(memory, grid.shared_bytes));

    let mut rng = fastrand::Rng::with_seed(u64::from(grid.blocks));
    let mut order: Vec<u32> = (0..grid.blocks).collect();
    rng.shuffle(&mut order);
    for index in order {
        bus.borrow_mut().start_block();
        Block { grid, index, bus: &bus }
            .run(kernel, &mut stacks.0[..threads], &mut rng)
            .map_err(|(thread, violation)| Fault::Kernel { block: index, thread, violation })?;
    }
    Ok(())
}
