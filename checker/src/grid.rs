//! Launching a kernel over a grid of blocks.

use std::cell::RefCell;

use crate::{
    Fault, Finding, Memory, Report, Thread, Traffic, Violation,
    block::Block,
    bus::{Bus, Mode},
    stacks::Stacks,
};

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

/// Runs `kernel` once for every thread of `grid`, and counts its traffic. It fails on a bad access
/// or a missed barrier, but looks for nothing that needs a history, so it suits large launches.
pub fn launch(memory: &mut Memory, grid: Grid, kernel: impl Fn(&Thread)) -> Result<Traffic, Fault> {
    let Report { findings, traffic } = run(memory, grid, &kernel, Mode::Run)?;
    findings.into_iter().next().map_or(Ok(traffic), |finding| Err(finding.into()))
}

/// Runs `kernel` once for every thread of `grid`, and reports the rules that it breaks. A bad
/// address, a deadlock or a panic ends the launch, and is the last finding. An error means that
/// the launch was refused.
///
/// If a shuffle reads from an absent lane, the kernel is run again on copies of the memory, with
/// other values from that lane, to learn whether the results depend on it.
pub fn check(memory: &mut Memory, grid: Grid, kernel: impl Fn(&Thread)) -> Result<Report, Fault> {
    check_any(memory, grid, &kernel)
}

fn check_any(memory: &mut Memory, grid: Grid, kernel: &dyn Fn(&Thread)) -> Result<Report, Fault> {
    let before = memory.clone();
    let mut report = run(memory, grid, kernel, Mode::Check)?;
    let depends_on = |site| -> Result<bool, Fault> {
        // Whichever way a minimum or a maximum leans, one of these wins it.
        for value in [0, u32::MAX, 1 << 31, u32::MAX >> 1] {
            let mut other = before.clone();
            drop(run(&mut other, grid, kernel, Mode::Substitute(site, value))?);
            if other.results().ne(memory.results()) {
                return Ok(true);
            }
        }
        Ok(false)
    };
    for finding in std::mem::take(&mut report.findings) {
        match finding {
            Finding { violation: Violation::AbsentLane { site, .. }, .. } if !depends_on(site)? => {
            }
            finding => report.findings.push(finding),
        }
    }
    Ok(report)
}

fn run(
    memory: &mut Memory,
    grid: Grid,
    kernel: &dyn Fn(&Thread),
    mode: Mode,
) -> Result<Report, Fault> {
    let threads = u64::from(grid.block.0) * u64::from(grid.block.1);
    if !(1..=MAX_BLOCKS).contains(&grid.blocks)
        || !(1..=MAX_BLOCK_THREADS).contains(&threads)
        || grid.shared_bytes > MAX_SHARED_BYTES
    {
        return Err(Fault::BadGrid(grid));
    }
    let threads = threads as usize;
    let mut stacks = Stacks::at_least(threads).map_err(Fault::NoStack)?;
    let bus = RefCell::new(Bus::new(memory, grid.shared_bytes, mode));

    let mut rng = fastrand::Rng::with_seed(u64::from(grid.blocks));
    let mut order: Vec<u32> = (0..grid.blocks).collect();
    rng.shuffle(&mut order);
    for index in order {
        bus.borrow_mut().start_block(index);
        let block = Block { grid, index, bus: &bus };
        if let Err((thread, violation)) = block.run(kernel, &mut stacks.0[..threads], &mut rng) {
            bus.borrow_mut().findings.note(thread, violation);
            break;
        }
    }
    Ok(bus.into_inner().finish())
}
