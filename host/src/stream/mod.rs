//! Reduces an input chunk by chunk, so that it need not fit in memory. One chunk is read while the
//! one before it is reduced. Nothing here knows a file format.

pub(crate) mod groups;
mod nonfinite;
mod outputs;
pub(crate) mod pairs;
mod quantiles;
mod runs;
mod stage;
mod tiling;

use std::ops::Range;

pub(crate) use self::nonfinite::FirstNonfinite;
use self::outputs::Outputs;
use self::runs::Runs;
use self::stage::Stage;
use self::tiling::{Chunk, Task, memory_order};
use crate::backend::{Backend, Cpu};
use crate::layout::dense_strides;
use crate::partial::Store;
use crate::problem::{Placement, Problem};
use crate::span::Span;
use crate::{DType, Error, Layout, Reduction, Result, Tensor};

/// The working memory of a caller who names no limit. It is fixed, so that chunks do not vary.
pub(crate) const DEFAULT_MEMORY: usize = 1 << 30;

/// Bytes for an output that hold the packed state of all but the hardest data.
const ROOMY_STATE: usize = 64;

/// Bytes that can be used where they lie.
pub(crate) type Lent<'a> = Box<dyn AsRef<[u8]> + Send + Sync + 'a>;

/// The buffer of a tensor, wherever it is.
pub(crate) trait Source: Sync {
    type Error: From<Error> + Send;

    /// If not, each read must start where the one before it ended.
    fn can_seek(&self) -> bool;

    /// Fills `out` with the whole elements at byte `offset`, in native byte order.
    fn read(&self, offset: usize, out: &mut [u8]) -> Result<(), Self::Error>;

    /// What `read` would give for `range`, if it is cheaper not to copy it.
    fn lend(&self, _range: Range<usize>) -> Option<Lent<'_>> {
        None
    }
}

impl Source for Span<'_> {
    type Error = Error;

    fn can_seek(&self) -> bool {
        true
    }

    fn read(&self, offset: usize, out: &mut [u8]) -> Result<()> {
        Span::read(self, offset, out);
        Ok(())
    }
}

/// Reduces the tensor that `source` holds, in about `memory` bytes besides the result.
pub(crate) fn reduce<E: From<Error> + Send>(
    device: &dyn Backend,
    source: &dyn Source<Error = E>,
    tensor: (DType, &Layout),
    reduction: &Reduction,
    memory: usize,
) -> Result<Tensor, E> {
    reduce_with(device, source, tensor, reduction, memory, None)
}

/// As [`reduce`]. With `first`, which is shown each chunk, the op must be `Op::Stats`.
pub(crate) fn reduce_with<E: From<Error> + Send>(
    device: &dyn Backend,
    source: &dyn Source<Error = E>,
    (dtype, layout): (DType, &Layout),
    reduction: &Reduction,
    memory: usize,
    mut first: Option<&mut FirstNonfinite>,
) -> Result<Tensor, E> {
    let whole = Problem::new(dtype, layout, reduction)?;
    let is_reduced = reduction.reduced_axes(layout.shape().len())?;
    let memory = device.usable(memory)?;
    if let Some(selection) = &whole.selection {
        let request = (reduction, &whole, selection);
        return quantiles::reduce(device, source, (dtype, layout), request, memory);
    }
    let exact = whole.computation.partial();
    let task = Task {
        layout,
        is_reduced: &is_reduced,
        element_size: dtype.size(),
        output_size: whole.output_size(),
        state_size: match device.reads_in_place() {
            true => exact.state_size().min(ROOMY_STATE),
            false => exact.state_size(),
        },
        largest_state: Store::most_bytes(&exact),
        can_seek: source.can_seek(),
    };
    let tiling = task.tile(memory)?;
    let order = memory_order(layout);
    let runs = |chunk: &Chunk| Runs::new(layout, dtype.size(), chunk, &order);
    let mut outputs = Outputs::new(&whole, layout.shape(), &is_reduced, memory)?;
    let mut solve = |stage: &mut Stage, chunk: &Chunk| -> Result<()> {
        let packed = packed(&chunk.shape, &order)?;
        if tiling.needs_partials() {
            let placement = Placement { origin: &chunk.origin, whole_shape: layout.shape() };
            let kept = outputs.shape_of(chunk);
            let store = stage.store((dtype, packed.clone()), (reduction, placement), &kept)?;
            if let Some(first) = &mut first {
                let count = packed.len() / kept.iter().product::<usize>();
                first.search(stage, (chunk, &packed), &store.finish(count as u64)?)?;
            }
            stage.give_back();
            outputs.take_part(chunk, store)
        } else {
            let results = stage.solve(packed.clone(), &Problem::new(dtype, &packed, reduction)?)?;
            if let Some(first) = &mut first {
                first.search(stage, (chunk, &packed), &results)?;
            }
            stage.give_back();
            outputs.take_in(chunk, results)
        }
    };

    let mut chunks = tiling.chunks();
    let mut chunk = chunks.next().expect("even an empty input is one chunk");
    let largest = runs(&chunk);
    // Thin chunks are kept as they are, so sending them to a device would be wasted.
    let is_thin = tiling.needs_partials() && Store::keeps_rows(&exact, tiling.depth() as u64);
    let cpu = Cpu::default();
    let device = if is_thin && !device.reads_in_place() { &cpu } else { device };
    let mut loaded = Stage::new(device, largest.len(), memory)?;
    loaded.load(source, &largest)?;
    if !tiling.is_single() {
        let mut spare = Stage::new(device, largest.len(), memory)?;
        for next in chunks {
            let (read, solved) =
                rayon::join(|| spare.load(source, &runs(&next)), || solve(&mut loaded, &chunk));
            solved?;
            read?;
            (chunk, loaded, spare) = (next, spare, loaded);
        }
    }
    solve(&mut loaded, &chunk)?;
    Ok(outputs.finish()?)
}

/// The dense layout of `shape` in which the axes of `order` go fastest first.
fn packed(shape: &[usize], order: &[usize]) -> Result<Layout> {
    let mut strides = vec![0; shape.len()];
    for (&axis, stride) in order.iter().zip(dense_strides(order.iter().map(|&axis| &shape[axis]))) {
        strides[axis] = stride;
    }
    Layout::new(shape, &strides, 0)
}
