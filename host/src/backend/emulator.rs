//! The emulator as a device: the GPU's plans and kernels, on a small imaginary chip, with
//! the checker on.

use std::fmt;

use warpfold_cpu::in_default_float_mode;
use warpfold_emulator::{Grid, Memory, Traffic};
use warpfold_kernels::BLOCK;

use super::{Backend, Trace};
use crate::plan::{Buffers, Chip, MAX_SHARED_BYTES, Plan, Strategy, TALLY_OFFSET, ZEROED_BYTES};
use crate::problem::Problem;
use crate::span::Span;
use crate::{Error, Result, TensorView};

/// Few multiprocessors, so that modest inputs are planned as large ones are on a real chip.
const CHIP: Chip = Chip { multiprocessors: 2, ..Chip::H100 };

pub(crate) struct Emulator;

impl Backend for Emulator {
    fn solve(
        &self,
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
            let grid = Grid {
                blocks: launch.blocks,
                block: (BLOCK, 1),
                shared_bytes: launch.shared_bytes,
            };
            let failed = |cause: String| Error::Emulator { kernel: launch.entry.name, cause };
            if u64::from(launch.shared_bytes) > MAX_SHARED_BYTES {
                return Err(failed(
                    "it asks for more shared memory than a GPU would give it".into(),
                ));
            }
            let run = problem.computation.fold.emulated[launch.entry.kind as usize]
                .expect("every entry is emulated");
            let report =
                in_default_float_mode(|| run(&mut memory, grid, launch.bind(&buffers).bytes()))
                    .map_err(|fault| failed(fault.to_string()))?;
            if !report.is_clean() {
                let findings: Vec<_> = report.findings.iter().map(ToString::to_string).collect();
                return Err(failed(findings.join("; ")));
            }
            traffic += report.traffic;
        }
        result.copy_from_slice(memory.read(buffers.output, result.len()));
        let recomputed: u32 =
            bytemuck::pod_read_unaligned(memory.read(buffers.zeroed + TALLY_OFFSET, 4));
        Ok(Trace { entries: plan.entries(), recomputed: recomputed.into(), traffic })
    }
}

impl fmt::Display for Emulator {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("emulator")
    }
}
