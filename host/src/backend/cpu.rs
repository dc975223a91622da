//! The CPU as a device.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use warpfold_kernels::index::Axis;

use super::{Backend, Trace};
use crate::computation::Computation;
use crate::groups::Grouped;
use crate::list::Listed;
use crate::pairs::Paired;
use crate::plan::Strategy;
use crate::problem::Problem;
use crate::{Error, Result, TensorView};

#[derive(Clone, Debug, Default)]
pub(crate) struct Cpu {
    /// Ends its work early once it is set.
    pub stop: Option<Arc<AtomicBool>>,
}

impl Backend for Cpu {
    fn solve(
        &self,
        input: &TensorView,
        problem: &Problem,
        strategy: &Strategy,
        outputs: &mut [u8],
    ) -> Result<Trace> {
        strategy.require(strategy.kernel.is_none(), || "the CPU has no kernels".into())?;
        if let Some(selection) = &problem.selection {
            return self.select(input, (problem, selection), strategy, outputs);
        }
        let computation @ Computation { fold, options, .. } = &problem.computation;
        if problem.input_bytes() == 0 {
            computation.write_empty(outputs)?;
            return Ok(Trace::default());
        }
        let distinct = problem.kept.iter().take_while(|axis| axis.step.data != 0).count();
        let (kept, broadcast) = problem.kept.split_at(distinct);
        let task = warpfold_cpu::Task {
            input: input.span().cast(),
            kept,
            reduced: &problem.reduced,
            first_output: problem.first_output,
            first_position: problem.first_position,
            count: problem.count,
            options: *options,
            parts: strategy.parts,
            stop: self.stop.as_deref(),
        };
        let folds = [fold.on_cpu, fold.never_in_doubt().on_cpu];
        // SAFETY: the problem's folds read the view's type, and its axes name the view's elements and
        // each of the outputs once.
        let recomputed = unsafe { warpfold_cpu::reduce(folds, &task, outputs) };
        broadcast.iter().for_each(|axis| repeat_along(axis, computation.output_size(), outputs));
        Ok(Trace { recomputed: recomputed.or(Err(Error::Interrupted))?, ..Trace::default() })
    }

    fn solve_groups(
        &self,
        [input, index]: [&TensorView; 2],
        problem: &Grouped,
        strategy: &Strategy,
        outputs: &mut [u8],
    ) -> Result<Trace> {
        strategy.require(strategy.kernel.is_none(), || "the CPU has no kernels".into())?;
        let (whole, Computation { fold, options, .. }) =
            (&problem.whole, problem.whole.computation);
        if whole.outputs == 0 {
            return Ok(Trace::default());
        }
        let integers = problem.index.at(0);
        let task = warpfold_cpu::GroupTask {
            input: input.span().cast(),
            columns: &whole.kept,
            first_output: whole.first_output,
            rows: problem.rows(),
            first_row: problem.first_row,
            row_step: problem.row_step,
            index: warpfold_cpu::Integers {
                first: index.span().cast::<u8>().wrapping_add(integers.address as usize),
                stride: integers.stride as isize,
                dtype: index.dtype(),
            },
            is_by_ids: problem.is_by_ids,
            groups: problem.groups,
            group_step: problem.group_step,
            count: problem.counts_axis().then_some(whole.whole_count),
            fill: problem.fill,
            options,
            parts: strategy.parts,
            stop: self.stop.as_deref(),
        };
        let folds = [fold.on_cpu, fold.never_in_doubt().on_cpu];
        // SAFETY: the problem's folds read the view's type, its rows and columns name the view's
        // elements and each of the outputs once, and it has checked the index's type and length.
        let recomputed = unsafe { warpfold_cpu::reduce_groups(folds, &task, outputs) };
        Ok(Trace { recomputed: recomputed.or(Err(Error::Interrupted))?, ..Trace::default() })
    }

    fn solve_pairs(
        &self,
        inputs: [&TensorView; 2],
        problem: &Paired,
        strategy: &Strategy,
        outputs: &mut [u8],
    ) -> Result<Trace> {
        strategy.require(strategy.kernel.is_none(), || "the CPU has no kernels".into())?;
        self.reduce_pairs(problem.in_order(inputs), problem, strategy, outputs)
    }

    fn solve_list(
        &self,
        list: &[TensorView],
        problem: &Listed,
        _: &Strategy,
        outputs: &mut [u8],
    ) -> Result<Trace> {
        self.reduce_list(list, problem, outputs)
    }

    fn reads_in_place(&self) -> bool {
        true
    }
}

/// Copies the outputs of coordinate 0 along a kept `axis`, each of `size` bytes, to its other coordinates.
fn repeat_along(axis: &Axis, size: usize, outputs: &mut [u8]) {
    let first = axis.step.index as usize * size;
    for block in outputs.chunks_exact_mut(first * axis.extent as usize) {
        let mut done = first;
        while done < block.len() {
            let more = done.min(block.len() - done);
            block.copy_within(..more, done);
            done += more;
        }
    }
}

impl fmt::Display for Cpu {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("cpu")
    }
}
