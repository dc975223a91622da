//! The emulator as a device: the GPU's plans and kernels, on a small imaginary chip.

use warpfold_emulator::{Grid, Memory, launch_entry};
use warpfold_kernels::BLOCK;

use crate::plan::{Buffers, Chip, Plan, Strategy, TALLY_OFFSET, ZEROED_BYTES};
use crate::problem::Problem;
use crate::testing::Trace;
use crate::{Error, Result, TensorView};

/// Few multiprocessors, so that modest inputs are planned as large ones are on a real chip.
const CHIP: Chip = Chip { multiprocessors: 2, ..Chip::H100 };

pub(crate) fn solve(
    input: &TensorView,
    problem: &Problem,
    strategy: &Strategy,
    result: &mut [u8],
) -> Result<Trace> {
    let plan = Plan::new(problem, CHIP, strategy)?;
    let mut memory = Memory::new();
    // SAFETY: the span is inside one allocation, and no result depends on bytes between elements.
    let span = if problem.span.is_empty() { &[] } else { unsafe { &*input.span() } };
    let buffers = Buffers {
        input: memory.input(span, input.skew() as u64),
        output: memory.scratch(result.len()),
        zeroed: memory.zeroed(ZEROED_BYTES),
        scratch: memory.scratch(plan.scratch_bytes()),
    };
    for launch in &plan.launches {
        let grid =
            Grid { blocks: launch.blocks, block: (BLOCK, 1), shared_bytes: launch.shared_bytes };
        launch_entry(&mut memory, launch.entry.name, grid, launch.bind(&buffers).bytes()).map_err(
            |fault| Error::Emulator { kernel: launch.entry.name, cause: fault.to_string() },
        )?;
    }
    result.copy_from_slice(memory.read(buffers.output, result.len()));
    let redone: u32 = bytemuck::pod_read_unaligned(memory.read(buffers.zeroed + TALLY_OFFSET, 4));
    Ok(Trace { entries: plan.entries(), redone: redone.into() })
}
