//! A list on the CPU: the state of each tensor, merged.

use rayon::prelude::*;
use warpfold_kernels::options::Flag;

use super::{Backend, Cpu, Trace};
use crate::computation::Computation;
use crate::list::Listed;
use crate::plan::Strategy;
use crate::problem::Problem;
use crate::tensor::allocate;
use crate::{DType, Op, Over, Reduction, Result, Tensor, TensorView};

/// A list of fewer elements is not worth waking other threads for.
const PARALLEL_ELEMENTS: u64 = 1 << 18;

impl Cpu {
    pub(super) fn reduce_list(
        &self,
        list: &[TensorView],
        problem: &Listed,
        outputs: &mut [u8],
    ) -> Result<Trace> {
        let computation = problem.computation;
        let mut recomputed = 0;
        for fold in [computation.fold, computation.fold.never_in_doubt()] {
            let computation = Computation { fold, ..computation };
            let state_of = |input| self.state_of(input, &problem.reduction, &computation);
            let states: Vec<_> = match problem.elements() < PARALLEL_ELEMENTS {
                true => list.iter().map(state_of).collect::<Result<_>>()?,
                false => list.par_iter().map(state_of).collect::<Result<_>>()?,
            };
            let is_settled = if problem.over == Over::Each {
                let mut each =
                    states.iter().zip(list).zip(outputs.chunks_mut(computation.result_size()));
                each.all(|((state, input), output)| {
                    computation.try_finish(state, input.layout().len() as u64, output)
                })
            } else {
                let mut all = vec![0; computation.state_size()];
                (fold.on_cpu.algebra().identity)(&mut all);
                states.iter().for_each(|state| computation.merge(&mut all, state));
                if computation.options.keeps_state.is_on() {
                    outputs.copy_from_slice(&all);
                    break;
                }
                computation.try_finish(&all, problem.elements(), outputs)
            };
            if is_settled {
                break;
            }
            recomputed = 1;
        }
        Ok(Trace { recomputed, ..Trace::default() })
    }

    /// The state of all of `input` under the fold of `computation`, which may read a wider type.
    fn state_of(
        &self,
        input: &TensorView,
        reduction: &Reduction,
        computation: &Computation,
    ) -> Result<Vec<u8>> {
        let (options, strategy) = (computation.options, Strategy::default());
        // Floats of up to 32 bits share their states, but not with `f64`.
        if options.input == DType::F64 && input.dtype() != DType::F64 {
            let widen = Reduction::new(Op::Max).axes([]).out_dtype(DType::F64);
            let problem = Problem::new(input.dtype(), input.layout(), &widen)?;
            let mut wide = allocate(problem.result_bytes())?;
            self.solve(input, &problem, &strategy, &mut wide)?;
            let wide: Tensor = problem.tensor(wide)?;
            return self.state_of(&(&wide).into(), reduction, computation);
        }
        let mut own =
            Computation::new(&reduction.clone().out_dtype(options.result), input.dtype())?;
        own.options.keeps_state = Flag::ON;
        if computation.fold.exact.is_none() {
            own.fold = own.fold.never_in_doubt();
        }
        let problem = Problem {
            computation: own,
            ..Problem::new(input.dtype(), input.layout(), &Reduction::new(Op::Sum))?
        };
        let mut state = vec![0; own.state_size()];
        self.solve(input, &problem, &strategy, &mut state)?;
        Ok(state)
    }
}
