//! Two inputs on the CPU: tiles of outputs go to threads, and their states are finished here.

use std::ops::Range;

use rayon::prelude::*;
use warpfold_cpu::{Operand, PairFolder, PairTask, in_default_float_mode};

use super::{Cpu, Trace};
use crate::computation::Computation;
use crate::pairs::Paired;
use crate::plan::Strategy;
use crate::{Error, Result, TensorView};

/// A task whose inputs are borrowed, and a fold that reads them.
struct Job<'a> {
    task: &'a PairTask<'a>,
    computation: Computation,
    /// Elements in each output, and how many threads may share them.
    count: u64,
    parts: u64,
}

impl Cpu {
    /// `inputs` are [in the problem's order](Paired::in_order).
    pub(super) fn reduce_pairs(
        &self,
        inputs: [&TensorView; 2],
        problem: &Paired,
        strategy: &Strategy,
        outputs: &mut [u8],
    ) -> Result<Trace> {
        let (computation, count) = (problem.first.computation, problem.first.count.elements);
        if problem.first.input_bytes() == 0 {
            computation.write_empty(outputs)?;
            return Ok(Trace::default());
        }
        let (Paired { first, second, .. }, origin) = problem.in_result_order();
        let operand = |input: &TensorView, origin: i64, kept, reduced| Operand {
            first: input.span().cast::<u8>().wrapping_offset(origin as isize),
            dtype: input.dtype(),
            kept,
            reduced,
        };
        let task = &PairTask {
            operands: [
                operand(inputs[0], origin, &first.kept, &first.reduced),
                operand(inputs[1], second.origin, &second.kept, &second.reduced),
            ],
            first_position: computation.fold.traits.uses_positions.then_some(first.first_position),
            options: computation.options,
            stop: self.stop.as_deref(),
        };
        let job = |computation: Computation, outputs: u64| {
            let parts = strategy.parts.map_or_else(|| task.parts(outputs), u64::from);
            Job { task, computation, count, parts: parts.clamp(1, count) }
        };
        let exact = Computation { fold: computation.fold.never_in_doubt(), ..computation };
        let (fast, exact) = (job(computation, first.outputs), job(exact, 1));

        let (size, tile) = (computation.output_size(), task.tile());
        let tiles = outputs.par_chunks_mut(tile as usize * size).enumerate();
        let recomputed = tiles.with_min_len(task.grain()).map_init(
            || (fast.folder(), None),
            |(folder, exact_folder), (index, results)| {
                let start = index as u64 * tile;
                let states = fast.states(folder, start..start + (results.len() / size) as u64)?;
                if computation.options.keeps_state.is_on() {
                    results.copy_from_slice(&states);
                    return Ok(0);
                }
                if computation.try_finish(&states, count, results) {
                    return Ok(0);
                }
                let (states, mut recomputed) = (states.chunks(computation.state_size()), 0);
                for ((state, result), output) in states.zip(results.chunks_mut(size)).zip(start..) {
                    if !computation.try_finish(state, count, result) {
                        let folder = exact_folder.get_or_insert_with(|| exact.folder());
                        let state = exact.states(folder, output..output + 1)?;
                        exact.computation.finish(&state, count, result);
                        recomputed += 1;
                    }
                }
                Ok(recomputed)
            },
        );
        Ok(Trace { recomputed: recomputed.sum::<Result<u64>>()?, ..Trace::default() })
    }
}

impl<'a> Job<'a> {
    fn folder(&self) -> PairFolder<'a> {
        // SAFETY: the problem's folds read the views' types, and its axes name their elements.
        unsafe { PairFolder::new(self.computation.fold.on_cpu, self.task) }
    }

    /// The states of some `outputs`. Their parts merge in order, whichever threads folded them.
    fn states(&self, folder: &mut PairFolder, outputs: Range<u64>) -> Result<Vec<u8>> {
        let boundary =
            |part| (u128::from(self.count) * u128::from(part) / u128::from(self.parts)) as u64;
        let fold = |folder: &mut PairFolder, part: u64| {
            in_default_float_mode(|| {
                folder.fold(outputs.clone(), boundary(part)..boundary(part + 1))
            })
            .or(Err(Error::Interrupted))
        };
        if self.parts == 1 {
            return fold(folder, 0);
        }
        let parts = (0..self.parts).into_par_iter().map_init(|| self.folder(), fold);
        let mut parts: Vec<_> = parts.collect::<Result<_>>()?;
        let mut merged = parts.remove(0);
        parts.iter().for_each(|part| self.computation.merge(&mut merged, part));
        Ok(merged)
    }
}
