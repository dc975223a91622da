//! Two inputs, chunk by chunk. The larger decides the chunks, and each is read as the box that it has
//! of them, with nothing broadcast.

use super::outputs::Outputs;
use super::stage::Host;
use super::tiling::{Chunk, Task, memory_order};
use super::{Runs, Source, packed};
use crate::backend::Backend;
use crate::pairs::{Paired, Typed};
use crate::partial::Store;
use crate::plan::Strategy;
use crate::problem::Placement;
use crate::tensor::allocate;
use crate::{Layout, Reduction, Result, Second, Tensor};

/// The layouts of both inputs, broadcast to one shape.
pub(crate) struct Layouts {
    both: [Layout; 2],
    /// Which is the larger.
    lead: usize,
}

impl Layouts {
    pub fn new(first: &Layout, second: Second<&Layout>) -> Result<Self> {
        let shape = second.map(Layout::shape).common_shape(first.shape())?;
        let both = [first.broadcast(&shape)?, second.input.broadcast(&shape)?];
        Ok(Self { both, lead: usize::from(second.input.len() > first.len()) })
    }

    /// Whether a dense input can be read from its start to its end, once, if it must be.
    #[cfg_attr(
        not(feature = "files"),
        expect(dead_code, reason = "memory can be read in any order")
    )]
    pub fn reads_in_order(&self, input: usize) -> bool {
        let (layout, lead) = (&self.both[input], &self.both[self.lead]);
        let moving = |layout: &Layout| {
            let mut order = memory_order(layout);
            order.retain(|&axis| layout.shape()[axis] > 1);
            order
        };
        !layout.is_empty()
            && moving(layout) == moving(lead)
            && moving(layout).iter().all(|&axis| layout.strides()[axis] != 0)
    }

    /// The box of an input that `chunk` needs.
    fn part(&self, input: usize, chunk: &Chunk) -> Chunk {
        let mut part = chunk.clone();
        for (extent, &stride) in part.shape.iter_mut().zip(self.both[input].strides()) {
            *extent = if stride == 0 { (*extent).min(1) } else { *extent };
        }
        part
    }
}

/// Reduces the two tensors that `sources` hold, in about `memory` bytes besides the result. One that
/// cannot seek must be [read in order](Layouts::reads_in_order).
pub(crate) fn reduce<'a, S: Source + ?Sized>(
    device: &'a dyn Backend,
    sources: [&'a S; 2],
    (first, second): (Typed, Second<Typed>),
    reduction: &Reduction,
    memory: usize,
) -> Result<Tensor, S::Error> {
    let whole = Paired::new(first, second, reduction)?.first;
    let (types, layouts) =
        ([first.0, second.input.0], Layouts::new(first.1, second.map(|it| it.1))?);
    let layout = &layouts.both[layouts.lead];
    let is_reduced = reduction.reduced_axes(layout.shape().len())?;
    let (memory, exact) = (device.usable(memory)?, whole.computation.partial());
    let task = Task {
        layout,
        is_reduced: &is_reduced,
        element_size: types[0].size() + types[1].size(),
        output_size: whole.output_size(),
        state_size: exact.state_size(),
        largest_state: Store::most_bytes(&exact),
        can_seek: sources.iter().all(|source| source.can_seek()),
    };
    let tiling = task.tile(memory)?;
    let orders = layouts.both.each_ref().map(memory_order);
    let load = |[a, b]: &mut [Host<'a>; 2], chunk: &Chunk| {
        let load = |stage: &mut Host<'a>, input: usize| {
            let (layout, part) = (&layouts.both[input], layouts.part(input, chunk));
            stage.load(
                sources[input],
                &Runs::new(layout, types[input].size(), &part, &orders[input]),
            )
        };
        let (a, b) = rayon::join(|| load(a, 0), || load(b, 1));
        a.and(b)
    };
    let mut outputs = Outputs::new(&whole, layout.shape(), &is_reduced, memory)?;
    let mut solve = |stages: &[Host; 2], chunk: &Chunk| -> Result<()> {
        let view = |input: usize| {
            let packed = packed(&layouts.part(input, chunk).shape, &orders[input])?;
            stages[input].view(types[input], packed.broadcast(&chunk.shape)?)
        };
        let (a, b) = (view(0)?, second.with(view(1)?));
        let (inputs, first) = ([&a, &b.input], (a.dtype(), a.layout()));
        if tiling.needs_partials() {
            let placement = Placement { origin: &chunk.origin, whole_shape: layout.shape() };
            let problem = Paired::partial(first, b.typed(), reduction, placement)?;
            let store =
                Store::of_pairs(device, inputs, (reduction, &problem), &outputs.shape_of(chunk))?;
            outputs.take_part(chunk, store)
        } else {
            let problem = Paired::new(first, b.typed(), reduction)?;
            let mut results = allocate(problem.first.result_bytes())?;
            device.solve_pairs(inputs, &problem, &Strategy::default(), &mut results)?;
            outputs.take_in(chunk, results)
        }
    };

    let mut chunks = tiling.chunks();
    let mut chunk = chunks.next().expect("even an empty input is one chunk");
    let [mut loaded, mut spare] = [(); 2].map(|()| [Host::new(device), Host::new(device)]);
    load(&mut loaded, &chunk)?;
    for next in chunks {
        let (read, solved) = rayon::join(|| load(&mut spare, &next), || solve(&loaded, &chunk));
        solved?;
        read?;
        (chunk, loaded, spare) = (next, spare, loaded);
    }
    solve(&loaded, &chunk)?;
    Ok(outputs.finish()?)
}
