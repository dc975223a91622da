//! What a reduction computes for one type of input, whatever the axes: a fold and its options.

use warpfold_cpu::in_default_float_mode;
use warpfold_kernels::fold::Count;
use warpfold_kernels::operation::{Operation, Request};
use warpfold_kernels::options::{Flag, Options};

use crate::catalog::BUILT_IN;
use crate::definition::Definition;
use crate::tensor::allocate;
use crate::{DType, Error, Op, Reduction, Result};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Computation {
    pub op: Op,
    pub operation: &'static Operation,
    pub fold: &'static Definition,
    pub options: Options,
}

impl Computation {
    pub fn new(reduction: &Reduction, input: DType) -> Result<Self> {
        let (operation, result) = (reduction.operation()?, reduction.result_dtype(input)?);
        if !reduction.ddof.is_finite() {
            return Err(Error::BadDdof { ddof: reduction.ddof });
        }
        let request = Request::new(input, result, reduction.ddof, reduction.arguments);
        let choice = in_default_float_mode(|| (operation.fold)(&request));
        let refuse = |problem: String| Error::BadCustomOp { name: operation.name, problem };
        let folds = reduction.custom.map_or(BUILT_IN, |custom| custom.folds);
        let fold = Definition::chosen(folds, &choice, input).map_err(refuse)?;
        if operation.fields.len() > 1 && !fold.traits.has_fields {
            return Err(refuse("has several fields, so its fold must set `HAS_FIELDS`".into()));
        }
        let mut options = Options::new(input, result, choice.params);
        options.fields = operation.fields.len().max(1) as u32;
        options.skip_nan =
            (reduction.skip_nan && input.is_float() && !operation.has_fixed_options).into();
        options.last_index = (reduction.last_index && fold.traits.uses_positions).into();
        Ok(Self { op: reduction.op, operation, fold, options })
    }

    /// The same, by a fold that is never in doubt, and with states in place of results.
    pub fn partial(mut self) -> Self {
        self.options.keeps_state = Flag::ON;
        Self { fold: self.fold.never_in_doubt(), ..self }
    }

    /// Bytes in the fold's state.
    pub fn state_size(&self) -> usize {
        self.fold.traits.state_size
    }

    /// Bytes in one output's result.
    pub fn result_size(&self) -> usize {
        (self.options.fields * self.options.result_size) as usize
    }

    /// Bytes in one output: its result, or its state.
    pub fn output_size(&self) -> usize {
        if self.options.keeps_state.is_on() { self.state_size() } else { self.result_size() }
    }

    /// So many states of no elements.
    pub fn identities(&self, count: usize) -> Result<Vec<u8>> {
        let mut states = allocate(count.saturating_mul(self.state_size()))?;
        states.chunks_mut(self.state_size()).for_each(self.fold.on_cpu.algebra().identity);
        Ok(states)
    }

    /// Merges the second run of states into the first, state by state.
    pub fn merge(&self, states: &mut [u8], others: &[u8]) {
        in_default_float_mode(|| (self.fold.on_cpu.algebra().merge)(states, others));
    }

    /// Writes the results of `states`, each of `count` elements. None may be in doubt.
    pub fn finish(&self, states: &[u8], count: u64, results: &mut [u8]) {
        assert!(self.try_finish(states, count, results), "an exact fold is never in doubt");
    }

    /// As [`finish`](Self::finish), or false if some state is in doubt.
    pub fn try_finish(&self, states: &[u8], count: u64, results: &mut [u8]) -> bool {
        let finish = self.fold.on_cpu.algebra().finish;
        in_default_float_mode(|| finish(states, Count::new(count), &self.options, results))
    }

    /// Fails if the op needs an element, and `empty_axis` is a reduced axis that has none.
    pub fn check_elements(&self, empty_axis: Option<usize>) -> Result<()> {
        match empty_axis {
            Some(axis) if self.operation.needs_an_element => {
                Err(Error::EmptyReduction { op: self.op, axis })
            }
            _ => Ok(()),
        }
    }

    /// Turns the index -1 among finished `results` into its error.
    pub fn check_results(&self, results: &[u8]) -> Result<()> {
        if self.operation.gives_an_index
            && self.options.skip_nan.is_on()
            && let Some(output) = results
                .chunks_exact(self.result_size())
                .position(|index| index.starts_with(&[0xff; 8]))
        {
            return Err(Error::AllNan { op: self.op, output });
        }
        Ok(())
    }
}
