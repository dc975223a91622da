//! What is known of some outputs, in as little memory as will do. A few elements for each output are
//! kept as they came, since they are smaller than a state. More are folded into states.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::packing::pack;
use super::slabs::Slabs;
use super::states::{Folds, States};
use crate::backend::{Backend, Cpu, Trace};
use crate::computation::Computation;
use crate::pairs::Paired;
use crate::plan::Strategy;
use crate::problem::{Placement, Problem};
use crate::tensor::allocate;
use crate::{DType, Layout, Reduction, Result, TensorView};

/// Elements are kept while they take at most one part in this many of an exact state. Work on a
/// state costs about as much as its size, so larger ones are made less often.
const STATE_TO_ROWS: usize = 3;

/// Copies share their memory.
#[derive(Clone)]
pub(crate) struct Store {
    folds: Folds,
    /// The same reduction, over the first axis of a matrix.
    over_rows: Reduction,
    slabs: Slabs,
    /// Blocks of rows of elements. A row has one element for every output.
    blocks: Vec<Arc<Vec<u8>>>,
    /// The states of each slab, for the other elements; or nothing if there are none.
    states: Arc<[States]>,
}

impl Store {
    /// For outputs of shape `kept`, which have no elements yet.
    pub fn empty(reduction: &Reduction, dtype: DType, kept: &[usize]) -> Result<Self> {
        let folds = Folds::new(Computation::new(reduction, dtype)?);
        let slabs = Slabs::new(kept, folds.exact.state_size());
        let over_rows = reduction.clone().axes([0]).keepdims(false);
        Ok(Self { folds, over_rows, slabs, blocks: Vec::new(), states: Arc::default() })
    }

    /// Whether `count` elements for each output are kept as they are. They lose their positions.
    pub fn keeps_rows(computation: &Computation, count: u64) -> bool {
        let most = computation.state_size() / STATE_TO_ROWS / computation.options.input.size();
        count <= most as u64 && !computation.fold.traits.uses_positions
    }

    /// For the elements of `input`, which is the part of a tensor at `placement`.
    pub fn of(
        device: &dyn Backend,
        input: &TensorView,
        (reduction, placement): (&Reduction, Placement),
        strategy: &Strategy,
    ) -> Result<(Self, Trace)> {
        let (dtype, layout) = (input.dtype(), input.layout());
        let problem = Problem::partial(dtype, layout, reduction, placement)?;
        let is_reduced = reduction.reduced_axes(layout.shape().len())?;
        let (reduced, kept): (Vec<_>, Vec<_>) =
            (0..is_reduced.len()).partition(|&axis| is_reduced[axis]);
        let shape: Vec<_> = kept.iter().map(|&axis| layout.shape()[axis]).collect();
        let store = Self::empty(reduction, dtype, &shape)?;
        let (folds, count) = (&store.folds, problem.count.elements);
        let folds_at_once = device.reads_in_place() && folds.are_smaller_than(count);
        if Self::keeps_rows(&folds.exact, count) && !folds_at_once {
            Ok((store.with_rows(input.gather(&[reduced, kept].concat())?), Trace::default()))
        } else if device.reads_in_place() {
            let states = store.each_slab(|index| {
                let slab = input.narrowed(kept.iter().copied().rev().zip(store.slabs.sides(index)));
                let problem = Problem::partial(dtype, slab.layout(), reduction, placement)?;
                folds.fold(device, &slab, problem, strategy)
            })?;
            Ok((Self { states, ..store }, Trace::default()))
        } else {
            let mut states = allocate(problem.result_bytes())?;
            let trace = device.solve(input, &problem, strategy, &mut states)?;
            Ok((store.with_states(&states)?, trace))
        }
    }

    /// For two `inputs`, which a partial `problem` describes. Their elements are never kept.
    pub fn of_pairs(
        device: &dyn Backend,
        inputs: [&TensorView; 2],
        (reduction, problem): (&Reduction, &Paired),
        kept: &[usize],
    ) -> Result<Self> {
        let Computation { options, second, .. } = problem.first.computation;
        let mut states = allocate(problem.first.result_bytes())?;
        device.solve_pairs(inputs, problem, &Strategy::default(), &mut states)?;
        Self::empty(&Reduction { second, ..reduction.clone() }, options.input, kept)?
            .with_states(&states)
    }

    /// An empty store, given an exact state for each output.
    pub fn with_states(self, states: &[u8]) -> Result<Self> {
        let size = self.folds.exact.state_size();
        let slab = |index| pack(&states[scaled(self.slabs.range(index), size)], size);
        Ok(Self { states: self.each_slab(|index| slab(index).map(States::Packed))?, ..self })
    }

    /// For the elements of this and of the `others`, which have the same outputs.
    pub fn merged(&self, others: &[&Self]) -> Result<Self> {
        let all = || [self].into_iter().chain(others.iter().copied());
        let blocks = all().flat_map(|store| store.blocks.clone()).collect();
        let merged = Self { blocks, ..self.clone() };
        let states: Vec<_> = all().map(|store| &store.states).filter(|it| !it.is_empty()).collect();
        let rows = merged.rows().count() as u64;
        if rows != 0 && !Self::keeps_rows(&self.folds.exact, rows) {
            return merged.folded(&states);
        }
        let states = match states[..] {
            [] => Arc::default(),
            [only] => only.clone(),
            _ => self.each_slab(|index| Ok(self.slab(index, &states, false)?.into_owned()))?,
        };
        Ok(Self { states, ..merged })
    }

    /// Folds the rows into the states.
    pub fn fold_rows(&mut self) -> Result<()> {
        if !self.blocks.is_empty() {
            *self = self.folded(&[&self.states])?;
        }
        Ok(())
    }

    /// The results, where each output has `count` elements.
    pub fn finish(&self, count: u64) -> Result<Vec<u8>> {
        let (outputs, size) = (self.slabs.outputs(), self.folds.exact.result_size());
        let mut results = allocate(outputs.saturating_mul(size))?;
        let mut rest = &mut results[..];
        let share = |index| rest.split_off_mut(..self.slabs.range(index).len() * size);
        let shares: Vec<_> = (0..self.slabs.len()).filter_map(share).collect();
        shares.into_par_iter().enumerate().try_for_each(|(index, results)| {
            if !self.states.is_empty() {
                let states = self.slab(index, &[&self.states], true)?;
                return self.folds.finish(&states, count, results);
            }
            // With every element at hand, most outputs need no exact state.
            self.with_columns(index, |rows| {
                let problem = Problem::new(rows.dtype(), rows.layout(), &self.over_rows)?;
                Cpu::default().solve(rows, &problem, &Strategy::default(), results).map(drop)
            })
        })?;
        Ok(results)
    }

    /// The bytes that it holds.
    pub fn size(&self) -> usize {
        self.row_bytes() + self.states.iter().map(|states| states.bytes().len()).sum::<usize>()
    }

    /// The most that it can ever hold for one output.
    pub fn most_bytes(computation: &Computation) -> usize {
        computation.state_size() + computation.state_size() / STATE_TO_ROWS
    }

    /// Appends a form that [`read`](Self::read) takes.
    pub fn write(&self, bytes: &mut Vec<u8>) {
        bytes.reserve_exact(self.size() + self.states.len() + 16);
        bytes.extend((self.row_bytes() as u64).to_le_bytes());
        self.blocks.iter().for_each(|block| bytes.extend(&**block));
        self.states.iter().for_each(|states| states.write(bytes));
    }

    /// An empty store, filled from all of `bytes`.
    pub fn read(self, bytes: &[u8]) -> Option<Self> {
        let (len, bytes) = bytes.split_first_chunk()?;
        let (rows, mut rest) = bytes.split_at_checked(u64::from_le_bytes(*len).try_into().ok()?)?;
        let states = (0..if rest.is_empty() { 0 } else { self.slabs.len() })
            .map(|index| self.folds.read(&mut rest, self.slabs.range(index).len()))
            .collect::<Option<_>>()?;
        (rest.is_empty() && rows.len().is_multiple_of(self.row_size()))
            .then(|| Self { states, ..self.with_rows(rows.to_vec()) })
    }

    fn with_rows(mut self, rows: Vec<u8>) -> Self {
        self.blocks.extend((!rows.is_empty()).then(|| rows.into()));
        self
    }

    fn dtype(&self) -> DType {
        self.folds.exact.options.input
    }

    fn row_size(&self) -> usize {
        self.slabs.outputs().saturating_mul(self.dtype().size())
    }

    fn row_bytes(&self) -> usize {
        self.blocks.iter().map(|block| block.len()).sum()
    }

    fn rows(&self) -> impl Iterator<Item = &[u8]> {
        self.blocks.iter().flat_map(|block| block.chunks(self.row_size()))
    }

    /// Does `work` on a matrix of the part of each row that is in slab `index`.
    fn with_columns<T>(
        &self,
        index: usize,
        work: impl FnOnce(&TensorView) -> Result<T>,
    ) -> Result<T> {
        let range = self.slabs.range(index);
        let within = scaled(range.clone(), self.dtype().size());
        let parts: Vec<_> = self.rows().map(|row| &row[within.clone()]).collect();
        let layout = Layout::c_order(&[parts.len(), range.len()])?;
        work(&TensorView::new(&parts.concat(), self.dtype(), layout)?)
    }

    fn each_slab(
        &self,
        work: impl Fn(usize) -> Result<States> + Sync + Send,
    ) -> Result<Arc<[States]>> {
        let slabs = (0..self.slabs.len()).into_par_iter();
        slabs.map(|index| self.folds.at_rest(work(index)?)).collect()
    }

    /// A store with no rows, for the elements of these rows and of all those `states`.
    fn folded(&self, states: &[&Arc<[States]>]) -> Result<Self> {
        let states = self.each_slab(|index| Ok(self.slab(index, states, true)?.into_owned()))?;
        Ok(Self { states, blocks: Vec::new(), ..self.clone() })
    }

    /// The states of slab `index`, merged from all those `states`, and from the rows if it
    /// `takes_rows`. There must be something to take.
    fn slab<'a>(
        &self,
        index: usize,
        states: &[&'a Arc<[States]>],
        takes_rows: bool,
    ) -> Result<Cow<'a, States>> {
        let fold = |rows: &TensorView| {
            let placement = Placement { origin: &[0; 2], whole_shape: rows.layout().shape() };
            let problem =
                Problem::partial(rows.dtype(), rows.layout(), &self.over_rows, placement)?;
            self.folds.fold(&Cpu::default(), rows, problem, &Strategy::default())
        };
        let mut others = states.iter().filter_map(|states| states.get(index));
        let first = match takes_rows && !self.blocks.is_empty() {
            true => Cow::Owned(self.with_columns(index, fold)?),
            false => Cow::Borrowed(others.next().expect("there are states to take")),
        };
        let len = self.slabs.range(index).len();
        others.try_fold(first, |merged, other| self.folds.merge(merged, other, len).map(Cow::Owned))
    }
}

fn scaled(range: Range<usize>, size: usize) -> Range<usize> {
    range.start * size..range.end * size
}
