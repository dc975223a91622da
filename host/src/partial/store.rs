//! What is known of some outputs, in as little memory as will do. A few elements for each output are
//! kept as they came, since they are smaller than a state. More are folded into packed states.

use std::ops::Range;

use rayon::prelude::*;

use super::packing::{pack, packed_len, unpack};
use super::slabs::Slabs;
use crate::backend::{Backend, Cpu, Trace};
use crate::computation::Computation;
use crate::plan::Strategy;
use crate::problem::{Placement, Problem};
use crate::tensor::allocate;
use crate::{DType, Error, Layout, Reduction, Result, TensorView};

/// Elements are kept while they take at most one part in this many of an unpacked state. Work on a
/// state costs about as much as its size, so larger ones are made less often.
const STATE_TO_ROWS: usize = 3;

#[derive(Clone)]
pub(crate) struct Store {
    /// By the fold that is never in doubt.
    computation: Computation,
    /// The same reduction, over the first axis of a matrix.
    over_rows: Reduction,
    slabs: Slabs,
    /// Rows of elements, each with one for every output.
    rows: Vec<u8>,
    /// The packed states of each slab, for the other elements; or nothing if there are none.
    packed: Vec<Vec<u8>>,
}

impl Store {
    /// For outputs of shape `kept`, which have no elements yet.
    pub fn empty(reduction: &Reduction, dtype: DType, kept: &[usize]) -> Result<Self> {
        let computation = Computation::new(reduction, dtype)?.partial();
        let slabs = Slabs::new(kept, computation.state_size());
        let over_rows = reduction.clone().axes([0]).keepdims(false);
        Ok(Self { computation, over_rows, slabs, rows: Vec::new(), packed: Vec::new() })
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
        let (mut store, mut trace) = (Self::empty(reduction, dtype, &shape)?, Trace::default());
        let solve = |input: &TensorView, problem: &Problem| {
            let mut states = allocate(problem.result_bytes())?;
            Ok((device.solve(input, problem, strategy, &mut states)?, states))
        };
        if Self::keeps_rows(&store.computation, problem.count.elements) {
            store.rows = input.gather(&[reduced, kept].concat())?;
        } else if device.reads_in_place() {
            store.packed = store.each_slab(|index| {
                let slab = input.narrowed(kept.iter().copied().rev().zip(store.slabs.sides(index)));
                let problem = Problem::partial(dtype, slab.layout(), reduction, placement)?;
                pack(&solve(&slab, &problem)?.1, store.state_size())
            })?;
        } else {
            let states;
            (trace, states) = solve(input, &problem)?;
            store = store.with_states(&states)?;
        }
        Ok((store, trace))
    }

    /// An empty store, given a state for each output.
    pub fn with_states(self, states: &[u8]) -> Result<Self> {
        let size = self.state_size();
        let slab = |index| &states[scaled(self.slabs.range(index), size)];
        Ok(Self { packed: self.each_slab(|index| pack(slab(index), size))?, ..self })
    }

    /// Takes in the elements of `other`, which has the same outputs. After an error nothing has changed.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        let bytes = self.rows.len() + other.rows.len();
        if bytes != 0 && !Self::keeps_rows(&self.computation, (bytes / self.row_size()) as u64) {
            self.packed = self.packed_with(Some(other), true)?;
            self.rows = Vec::new();
            return Ok(());
        }
        self.rows.try_reserve_exact(other.rows.len()).or(Err(Error::OutOfMemory { bytes }))?;
        if self.packed.is_empty() {
            self.packed = other.packed.clone();
        } else if !other.packed.is_empty() {
            self.packed = self.packed_with(Some(other), false)?;
        }
        self.rows.extend_from_slice(&other.rows);
        Ok(())
    }

    /// Folds the rows into the states.
    pub fn fold_rows(&mut self) -> Result<()> {
        if !self.rows.is_empty() {
            (self.packed, self.rows) = (self.packed_with(None, true)?, Vec::new());
        }
        Ok(())
    }

    /// The results, where each output has `count` elements.
    pub fn finish(&self, count: u64) -> Result<Vec<u8>> {
        let (outputs, size) = (self.slabs.outputs(), self.computation.result_size());
        let mut results = allocate(outputs.saturating_mul(size))?;
        if self.packed.is_empty() && outputs != 0 {
            // With every element at hand, most outputs need no exact state.
            let rows = self.matrix(&self.rows, outputs)?;
            let problem = Problem::new(rows.dtype(), rows.layout(), &self.over_rows)?;
            Cpu::default().solve(&rows, &problem, &Strategy::default(), &mut results)?;
            return Ok(results);
        }
        let mut rest = &mut results[..];
        let share = |index| rest.split_off_mut(..self.slabs.range(index).len() * size);
        let shares: Vec<_> = (0..self.slabs.len()).filter_map(share).collect();
        shares.into_par_iter().enumerate().try_for_each(|(index, results)| {
            self.computation.finish(&self.states(index, None, true)?, count, results);
            Ok(())
        })?;
        Ok(results)
    }

    /// The bytes that it holds.
    pub fn size(&self) -> usize {
        self.rows.len() + self.packed.iter().map(Vec::len).sum::<usize>()
    }

    /// The most that it can ever hold for one output.
    pub fn most_bytes(computation: &Computation) -> usize {
        computation.state_size() + computation.state_size() / STATE_TO_ROWS
    }

    /// Appends a form that [`read`](Self::read) takes.
    pub fn write(&self, bytes: &mut Vec<u8>) {
        bytes.extend((self.rows.len() as u64).to_le_bytes());
        bytes.extend(&self.rows);
        self.packed.iter().for_each(|slab| bytes.extend(slab));
    }

    /// An empty store, filled from all of `bytes`.
    pub fn read(mut self, bytes: &[u8]) -> Option<Self> {
        let (len, bytes) = bytes.split_first_chunk()?;
        let (rows, mut rest) = bytes.split_at_checked(u64::from_le_bytes(*len).try_into().ok()?)?;
        self.rows = rows.to_vec();
        for index in 0..if rest.is_empty() { 0 } else { self.slabs.len() } {
            let len = packed_len(rest, self.slabs.range(index).len(), self.state_size())?;
            self.packed.push(rest.split_off(..len)?.to_vec());
        }
        (rest.is_empty() && rows.len().is_multiple_of(self.row_size())).then_some(self)
    }

    fn state_size(&self) -> usize {
        self.computation.state_size()
    }

    fn row_size(&self) -> usize {
        self.slabs.outputs().saturating_mul(self.computation.options.input.size())
    }

    /// Some `rows` of this `width`.
    fn matrix<'a>(&self, rows: &'a [u8], width: usize) -> Result<TensorView<'a>> {
        let dtype = self.computation.options.input;
        TensorView::new(rows, dtype, Layout::c_order(&[rows.len() / dtype.size() / width, width])?)
    }

    fn each_slab(
        &self,
        work: impl Fn(usize) -> Result<Vec<u8>> + Sync + Send,
    ) -> Result<Vec<Vec<u8>>> {
        (0..self.slabs.len()).into_par_iter().map(work).collect()
    }

    fn packed_with(&self, other: Option<&Self>, takes_rows: bool) -> Result<Vec<Vec<u8>>> {
        self.each_slab(|index| pack(&self.states(index, other, takes_rows)?, self.state_size()))
    }

    /// The states of slab `index`, merged from those packed here and in `other`, and from their rows
    /// if it `takes_rows`. There must be some.
    fn states(&self, index: usize, other: Option<&Self>, takes_rows: bool) -> Result<Vec<u8>> {
        let (range, mut merged) = (self.slabs.range(index), Vec::new());
        let mut take = |states: Vec<u8>| match merged.is_empty() {
            true => merged = states,
            false => self.computation.merge(&mut merged, &states),
        };
        let mut columns = Vec::new();
        for store in [self].into_iter().chain(other) {
            if let Some(packed) = store.packed.get(index) {
                take(unpack(packed, range.len(), self.state_size())?);
            }
            let within = scaled(range.clone(), self.computation.options.input.size());
            for row in store.rows.chunks(self.row_size()).filter(|_| takes_rows) {
                columns.extend_from_slice(&row[within.clone()]);
            }
        }
        if !columns.is_empty() {
            let rows = self.matrix(&columns, range.len())?;
            let placement = Placement { origin: &[0; 2], whole_shape: rows.layout().shape() };
            let problem =
                Problem::partial(rows.dtype(), rows.layout(), &self.over_rows, placement)?;
            let mut states = allocate(problem.result_bytes())?;
            Cpu::default().solve(&rows, &problem, &Strategy::default(), &mut states)?;
            take(states);
        }
        Ok(merged)
    }
}

fn scaled(range: Range<usize>, size: usize) -> Range<usize> {
    range.start * size..range.end * size
}
