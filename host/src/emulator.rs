//! The emulator as a device: the GPU's plans and kernels, on a small imaginary chip, with
//! the checker on.

use warpfold_emulator::{Grid, Memory, Traffic, launch_entry};
use warpfold_kernels::BLOCK;

use crate::plan::{Buffers, Chip, Plan, Strategy, TALLY_OFFSET, ZEROED_BYTES};
use crate::problem::Problem;
use crate::span::Span;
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
    let span = Span::of(input).bytes()?;
    let mut memory = Memory::new();
    let buffers = Buffers {
        input: memory.input(&span, input.skew() as u64),
        output: memory.scratch(result.len()),
        zeroed: memory.zeroed(ZEROED_BYTES),
        scratch: memory.scratch(plan.scratch_bytes()),
    };
    let mut traffic = Traffic::default();
    for launch in &plan.launches {
        let grid =
            Grid { blocks: launch.blocks, block: (BLOCK, 1), shared_bytes: launch.shared_bytes };
        let failed = |cause: String| Error::Emulator { kernel: launch.entry.name, cause };
        let report =
            launch_entry(&mut memory, launch.entry.name, grid, launch.bind(&buffers).bytes())
                .map_err(|fault| failed(fault.to_string()))?;
        if !report.is_clean() {
            let findings: Vec<_> = report.findings.iter().map(ToString::to_string).collect();
            return Err(failed(findings.join("; ")));
        }
        traffic += report.traffic;
    }
    result.copy_from_slice(memory.read(buffers.output, result.len()));
    let redone: u32 = bytemuck::pod_read_unaligned(memory.read(buffers.zeroed + TALLY_OFFSET, 4));
    Ok(Trace { entries: plan.entries(), redone: redone.into(), traffic })
}
