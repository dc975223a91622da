//! What a reduction computes for one type of input, whatever the axes: a fold and its options.

use warpfold_cpu::in_default_float_mode;
use warpfold_kernels::fold::Count;
use warpfold_kernels::operation::{Operation, Request};
use warpfold_kernels::options::{Flag, Options};
use warpfold_kernels::state::masked::COUNT_BYTES;

use crate::catalog::BUILT_IN;
use crate::definition::Definition;
use crate::groups::Fill;
use crate::pairs::{Role, classes};
use crate::tensor::allocate;
use crate::{DType, Error, Op, Reduction, Result, Second};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Computation {
    pub op: Op,
    pub operation: &'static Operation,
    pub fold: &'static Definition,
    pub options: Options,
    pub second: Option<Second<DType>>,
    /// With a mask, the bits of an empty output's first field and of its others, unless the fold's
    /// own will do.
    pub fill: Option<[u64; 2]>,
}

impl Computation {
    pub fn new(reduction: &Reduction, input: DType) -> Result<Self> {
        let (operation, result) = (reduction.operation()?, reduction.result_dtype(input)?);
        let Reduction { op, ddof, second, .. } = *reduction;
        if !ddof.is_finite() {
            return Err(Error::BadDdof { ddof });
        }
        let common = reduction.common_type(input)?;
        let mut request = Request::new(common, result, ddof, reduction.arguments);
        request.ord = reduction.ord;
        let choose = reduction.chooser()?;
        let choice = in_default_float_mode(|| choose(&request));
        let refuse = |problem: String| Error::BadCustomOp { name: operation.name, problem };
        let folds = reduction.custom.map_or(BUILT_IN, |custom| custom.folds);
        let chosen = |class: DType| Definition::chosen(folds, &choice, class);
        let fold = match second.filter(|second| second.role != Role::Mask) {
            None => chosen(input).map_err(refuse)?,
            Some(second) => (classes([input, second.input], common).find_map(|it| chosen(it).ok()))
                .expect("every fold of pairs reads the values that it is chosen for"),
        };
        if operation.fields.len() > 1 && !fold.traits.has_fields {
            return Err(refuse("has several fields, so its fold must set `HAS_FIELDS`".into()));
        }
        let mut options = Options::new(input, result, choice.params);
        options.fields = operation.fields.len().max(1) as u32;
        options.skip_nan =
            (reduction.skip_nan && common.is_float() && !operation.has_fixed_options).into();
        options.last_index =
            (reduction.last_index && fold.traits.uses_positions && !operation.takes_pairs).into();
        let mut computation = Self { op, operation, fold, options, second, fill: None };
        if computation.is_masked() {
            computation.fill = Fill::for_empty(reduction.fill, &computation)?;
        }
        Ok(computation)
    }

    /// Whether each output has its own count, which then follows its state.
    pub fn is_masked(&self) -> bool {
        self.second.is_some_and(|second| second.role == Role::Mask)
    }

    /// The same, by a fold that is never in doubt, and with states in place of results.
    pub fn partial(mut self) -> Self {
        self.options.keeps_state = Flag::ON;
        Self { fold: self.fold.never_in_doubt(), ..self }
    }

    /// Bytes in an output's state.
    pub fn state_size(&self) -> usize {
        self.fold.traits.state_size + if self.is_masked() { COUNT_BYTES } else { 0 }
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
        let (identity, own) = (self.fold.on_cpu.algebra().identity, self.fold.traits.state_size);
        states.chunks_mut(self.state_size()).for_each(|state| identity(&mut state[..own]));
        Ok(states)
    }

    /// Merges the second run of states into the first, state by state.
    pub fn merge(&self, states: &mut [u8], others: &[u8]) {
        let (merge, own) = (self.fold.on_cpu.algebra().merge, self.fold.traits.state_size);
        in_default_float_mode(|| {
            if !self.is_masked() {
                return merge(states, others);
            }
            let size = self.state_size();
            for (state, other) in states.chunks_exact_mut(size).zip(others.chunks_exact(size)) {
                let count = self.count_of(state) + self.count_of(other);
                merge(&mut state[..own], &other[..own]);
                state[own..][..size_of::<u64>()].copy_from_slice(&count.to_ne_bytes());
            }
        });
    }

    /// The elements that a mask has let into `state`.
    fn count_of(&self, state: &[u8]) -> u64 {
        bytemuck::pod_read_unaligned(&state[self.fold.traits.state_size..][..size_of::<u64>()])
    }

    /// Writes the results of `states`, each of `count` elements. None may be in doubt.
    pub fn finish(&self, states: &[u8], count: u64, results: &mut [u8]) {
        assert!(self.try_finish(states, count, results), "an exact fold is never in doubt");
    }

    /// As [`finish`](Self::finish), or false if some state is in doubt.
    pub fn try_finish(&self, states: &[u8], count: u64, results: &mut [u8]) -> bool {
        let finish = self.fold.on_cpu.algebra().finish;
        let finish = |states: &[u8], count: u64, results: &mut [u8]| {
            finish(states, Count::new(count), &self.options, results)
        };
        let finish_masked = |(state, result): (&[u8], &mut [u8])| {
            let shown = self.count_of(state);
            let Some(fill) = self.fill.filter(|_| shown == 0) else {
                let count = if self.operation.gives_an_index { count } else { shown };
                return finish(&state[..self.fold.traits.state_size], count, result);
            };
            for (field, value) in result.chunks_mut(self.options.result_size as usize).enumerate() {
                value.copy_from_slice(&fill[field.min(1)].to_le_bytes()[..value.len()]);
            }
            true
        };
        in_default_float_mode(|| {
            if !self.is_masked() {
                return finish(states, count, results);
            }
            let results = results.chunks_exact_mut(self.result_size());
            states.chunks_exact(self.state_size()).zip(results).all(finish_masked)
        })
    }

    /// Writes `outputs` that have no elements.
    pub fn write_empty(&self, outputs: &mut [u8]) -> Result<()> {
        let mut output = self.identities(1)?;
        if !self.options.keeps_state.is_on() {
            let nothing = std::mem::replace(&mut output, vec![0; self.result_size()]);
            self.finish(&nothing, 0, &mut output);
        }
        outputs.chunks_exact_mut(output.len()).for_each(|each| each.copy_from_slice(&output));
        Ok(())
    }

    /// Fails if the op needs an element, and `empty_axis` is a reduced axis that has none.
    pub fn check_elements(&self, empty_axis: Option<usize>) -> Result<()> {
        match empty_axis {
            Some(axis) if self.operation.needs_an_element && !self.is_masked() => {
                Err(Error::EmptyReduction { op: self.op, axis })
            }
            _ => Ok(()),
        }
    }

    /// Turns the index -1 among finished `results` into its error.
    pub fn check_results(&self, results: &[u8]) -> Result<()> {
        if self.operation.gives_an_index
            && self.options.skip_nan.is_on()
            && !self.is_masked()
            && let Some(output) = results
                .chunks_exact(self.result_size())
                .position(|index| index.starts_with(&[0xff; 8]))
        {
            return Err(Error::AllNan { op: self.op, output });
        }
        Ok(())
    }
}
