//! Reduces groups of an input that need not fit in memory, and nor need its index. One tile of
//! columns is finished before the next is begun.

mod budget;
mod index;

use std::ops::Range;

use self::budget::{Budget, Pieces};
pub(crate) use self::index::Stored;
use super::outputs::place;
use super::stage::Host;
use super::tiling::{Chunk, Tiling, memory_order};
use super::{Runs, Source, packed};
use crate::backend::Backend;
use crate::groups::{Finisher, Grouped, Index, each_integer};
use crate::plan::Strategy;
use crate::problem::Placement;
use crate::tensor::allocate;
use crate::{DType, Groups, Layout, Reduction, Result, Tensor, TensorView};

/// Reduces the `groups` of the tensor that `source` holds, in about `memory` bytes besides the
/// result. The index has been [surveyed](Stored::survey).
pub(crate) fn reduce<S: Source, I: Source<Error = S::Error>>(
    device: &dyn Backend,
    source: &S,
    (dtype, layout): (DType, &Layout),
    groups: &Groups<Stored<I>>,
    reduction: &Reduction,
    memory: usize,
) -> Result<Tensor, S::Error> {
    let (index, shape) = (&groups.index, layout.shape());
    let whole = Grouped::new(
        dtype,
        layout,
        Groups { index: index.index.clone(), cut: groups.cut },
        reduction,
    )?;
    let (axis, order) = (reduction.grouped_axis(shape.len())?, memory_order(layout));
    let Budget { tile, pieces } =
        Budget::new(&whole, (layout, &order, axis), source.can_seek(), device.usable(memory)?)?;
    let mut stream = Stream {
        source,
        index,
        layout,
        order: &order,
        axis,
        reduction,
        whole: &whole,
        host: Host::new(device),
        result: Vec::new(),
    };
    let is_reduced = reduction.reduced_axes(shape.len())?;
    let tiling = Tiling::new(shape, &is_reduced, tile, order.clone());
    match pieces {
        None => {
            let index = index.read(0..index.index.len())?;
            for tile in tiling.chunks() {
                let cut = if whole.is_by_ids { Groups::ids } else { Groups::offsets };
                let groups = cut(TensorView::from(&index)).count(whole.groups as usize);
                let results = stream.solve(&tile, 0..shape[axis], groups, false)?;
                stream.place(&tile, 0..whole.groups as usize, results)?;
            }
        }
        Some(pieces) if whole.is_by_ids => {
            tiling.chunks().try_for_each(|tile| stream.by_ids(&tile, pieces))?;
        }
        Some(pieces) => tiling.chunks().try_for_each(|tile| stream.by_offsets(&tile, pieces))?,
    }
    Ok(whole.tensor(stream.result)?)
}

struct Stream<'a, S, I> {
    source: &'a S,
    index: &'a Stored<'a, I>,
    layout: &'a Layout,
    /// The axes, fastest first, and the grouped one.
    order: &'a [usize],
    axis: usize,
    reduction: &'a Reduction,
    whole: &'a Grouped,
    host: Host<'a>,
    result: Vec<u8>,
}

impl<S: Source, I: Source<Error = S::Error>> Stream<'_, S, I> {
    /// Goes over the rows once for each range of groups whose states fit.
    fn by_ids(&mut self, tile: &Chunk, pieces: Pieces) -> Result<(), S::Error> {
        let (rows, groups) = (self.whole.rows() as usize, self.whole.groups as usize);
        if groups == 0 {
            return self.skip(tile, 0..rows, pieces);
        }
        for groups in cut(0..groups, pieces.groups) {
            let (mut states, mut counts) = (Vec::new(), vec![0; groups.len()]);
            for rows in cut(0..rows, pieces.rows) {
                let mut slots = Vec::with_capacity(rows.len());
                each_integer(&(&self.index.read(rows.clone())?).into(), |id| {
                    let slot = id.wrapping_sub(groups.start as u64).min(u32::MAX.into());
                    counts.get_mut(slot as usize).into_iter().for_each(|count| *count += 1);
                    slots.push(slot as u32);
                });
                let ids = Groups::ids((&slots).into()).count(groups.len());
                self.add_states(tile, rows, ids, &mut states)?;
            }
            self.finish(tile, groups.start, &states, &counts)?;
        }
        Ok(())
    }

    /// Takes as many whole segments at a time as fit. Only one that does not fit needs states.
    fn by_offsets(&mut self, tile: &Chunk, pieces: Pieces) -> Result<(), S::Error> {
        let mut row = 0;
        for segments in cut(0..self.whole.groups as usize, pieces.groups) {
            let mut offsets = Vec::with_capacity(segments.len() + 1);
            let stored = self.index.read(segments.start..segments.end + 1)?;
            each_integer(&(&stored).into(), |offset| offsets.push(offset));
            self.skip(tile, row..offsets[0] as usize, pieces)?;
            let mut done = 0;
            while let offsets @ &[start, next, ..] = &offsets[done..] {
                let fitting = offsets.partition_point(|&end| end - start <= pieces.rows as u64) - 1;
                let first = segments.start + done;
                (done, row) = (done + fitting.max(1), offsets[fitting.max(1)] as usize);
                if fitting > 0 {
                    let offsets: Vec<_> = offsets[..=fitting].iter().map(|at| at - start).collect();
                    let offsets = Groups::offsets((&offsets).into());
                    let results = self.solve(tile, start as usize..row, offsets, false)?;
                    self.place(tile, first..first + fitting, results)?;
                    continue;
                }
                let mut states = Vec::new();
                for rows in cut(start as usize..row, pieces.rows) {
                    let offsets = [0, rows.len() as u64];
                    self.add_states(tile, rows, Groups::offsets((&offsets).into()), &mut states)?;
                }
                self.finish(tile, first, &states, &[next - start])?;
            }
        }
        self.skip(tile, row..self.whole.rows() as usize, pieces)
    }

    /// The box of `tile` that has this `range` of the grouped axis.
    fn narrowed(&self, tile: &Chunk, range: Range<usize>) -> Chunk {
        let mut chunk = tile.clone();
        (chunk.origin[self.axis], chunk.shape[self.axis]) = (range.start, range.len());
        chunk
    }

    fn load(&mut self, chunk: &Chunk) -> Result<(), S::Error> {
        let size = self.whole.whole.element_size() as usize;
        self.host.load(self.source, &Runs::new(self.layout, size, chunk, self.order))
    }

    /// Passes over `rows` that are in no group.
    fn skip(&mut self, tile: &Chunk, rows: Range<usize>, pieces: Pieces) -> Result<(), S::Error> {
        if self.source.can_seek() {
            return Ok(());
        }
        cut(rows, pieces.rows).try_for_each(|rows| self.load(&self.narrowed(tile, rows)))
    }

    /// The results or the states for some `rows` of `tile`, whose own index `groups` has.
    fn solve(
        &mut self,
        tile: &Chunk,
        rows: Range<usize>,
        Groups { index, cut }: Groups<TensorView>,
        keeps_states: bool,
    ) -> Result<Vec<u8>, S::Error> {
        let (chunk, dtype) =
            (self.narrowed(tile, rows), self.whole.whole.computation.options.input);
        self.load(&chunk)?;
        let placement = Placement { origin: &chunk.origin, whole_shape: self.layout.shape() };
        let groups = Groups { index: Index::new(cut, index.dtype(), index.layout())?, cut };
        let layout = packed(&chunk.shape, self.order)?;
        let mut problem = Grouped::placed(dtype, &layout, groups, self.reduction, placement)?;
        if keeps_states {
            problem.keep_states();
        }
        let mut outputs = allocate(problem.whole.result_bytes())?;
        self.host.with(&problem.whole, layout, |device, input| {
            device.solve_groups([input, &index], &problem, &Strategy::default(), &mut outputs)
        })?;
        Ok(outputs)
    }

    /// Merges the states for some `rows` of `tile` into `states`, which are empty at first.
    fn add_states(
        &mut self,
        tile: &Chunk,
        rows: Range<usize>,
        groups: Groups<TensorView>,
        states: &mut Vec<u8>,
    ) -> Result<(), S::Error> {
        let more = self.solve(tile, rows, groups, true)?;
        match states.is_empty() {
            true => *states = more,
            false => self.whole.whole.computation.partial().merge(states, &more),
        }
        Ok(())
    }

    /// Finishes the `states` of the groups from `first` on, which have these `counts`.
    fn finish(&mut self, tile: &Chunk, first: usize, states: &[u8], counts: &[u64]) -> Result<()> {
        let finisher = Finisher::new(self.whole);
        let (state, result) = (finisher.exact.state_size(), finisher.exact.result_size());
        let run: usize = tile.shape[self.axis + 1..].iter().product();
        let mut results = allocate(states.len() / state * result)?;
        let runs = states.chunks(run * state).zip(results.chunks_mut(run * result));
        for ((states, results), &rows) in runs.zip(counts.iter().cycle()) {
            finisher.finish(states, rows, results);
        }
        self.place(tile, first..first + counts.len(), results)
    }

    /// Takes the finished outputs of some `groups` of `tile`, in C order.
    fn place(&mut self, tile: &Chunk, groups: Range<usize>, results: Vec<u8>) -> Result<()> {
        let (chunk, whole) = (self.narrowed(tile, groups), &self.whole.whole);
        let layout = Layout::c_order(&whole.result_shape[..chunk.shape.len()])?;
        place(results, &chunk, (whole, &layout), &mut self.result)
    }
}

/// `range`, in pieces of at most `len`.
fn cut(range: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(len).map(move |start| start..range.end.min(start.saturating_add(len)))
}
