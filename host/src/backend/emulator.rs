//! The emulator as a device: the GPU's plans and kernels, on a small imaginary chip, with
//! the checker on.

use std::fmt;

use warpfold_cpu::in_default_float_mode;
use warpfold_emulator::{Grid, HELPERS, Memory, Traffic};
use warpfold_kernels::BLOCK;
use warpfold_kernels::entry;
use warpfold_kernels::simt::Address;

use super::{Backend, Trace};
use crate::groups::Grouped;
use crate::list::Listed;
use crate::pairs::Paired;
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
        run(&[input], result, |lowest| Ok((Plan::new(problem, CHIP, strategy)?, lowest[0])))
    }

    fn solve_groups(
        &self,
        inputs: [&TensorView; 2],
        problem: &Grouped,
        strategy: &Strategy,
        result: &mut [u8],
    ) -> Result<Trace> {
        run(&inputs, result, |lowest| {
            Ok((Plan::grouped(problem, CHIP, strategy, [lowest[0], lowest[1]])?, 0))
        })
    }

    fn solve_pairs(
        &self,
        inputs: [&TensorView; 2],
        problem: &Paired,
        strategy: &Strategy,
        result: &mut [u8],
    ) -> Result<Trace> {
        run(&inputs, result, |lowest| {
            Ok((Plan::paired(problem, CHIP, strategy, [lowest[0], lowest[1]])?, 0))
        })
    }

    fn solve_list(
        &self,
        list: &[TensorView],
        problem: &Listed,
        strategy: &Strategy,
        result: &mut [u8],
    ) -> Result<Trace> {
        let inputs: Vec<_> = list.iter().collect();
        run(&inputs, result, |lowest| Ok((Plan::listed(problem, CHIP, strategy, lowest)?, 0)))
    }
}

/// Runs what `plan` makes of the addresses of the lowest elements of `inputs`: launches, and their
/// [`Buffers::input`].
fn run(
    inputs: &[&TensorView],
    result: &mut [u8],
    plan: impl FnOnce(&[Address]) -> Result<(Plan, Address)>,
) -> Result<Trace> {
    let spans: Vec<_> =
        inputs.iter().map(|input| Span::of(input).bytes()).collect::<Result<_>>()?;
    let mut memory = Memory::new();
    let lowest: Vec<_> = spans
        .iter()
        .zip(inputs)
        .map(|(span, input)| memory.input(span, input.skew() as u64))
        .collect();
    let (plan, input) = plan(&lowest)?;
    let scratch = match plan.scratch_bytes - plan.preload.len() {
        rest if plan.preload.is_empty() => memory.scratch(rest),
        rest => memory.writable([&plan.preload[..], &vec![0xa5; rest]].concat()),
    };
    let buffers = Buffers {
        input,
        output: memory.scratch(result.len()),
        zeroed: memory.zeroed(ZEROED_BYTES),
        scratch,
    };
    let mut traffic = Traffic::default();
    for launch in &plan.launches {
        let grid =
            Grid { blocks: launch.blocks, block: (BLOCK, 1), shared_bytes: launch.shared_bytes };
        let failed = |cause: String| Error::Emulator { kernel: launch.entry.name, cause };
        if u64::from(launch.shared_bytes) > MAX_SHARED_BYTES {
            return Err(failed("it asks for more shared memory than a GPU would give it".into()));
        }
        let run = match launch.fold {
            Some(fold) => {
                fold.emulated[launch.entry.kind as usize].expect("every entry is emulated")
            }
            None => {
                let helper = entry::HELPERS.iter().position(|helper| *helper == launch.entry);
                HELPERS[helper.expect("an entry with no fold is a helper's")]
            }
        };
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

impl fmt::Display for Emulator {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("emulator")
    }
}
