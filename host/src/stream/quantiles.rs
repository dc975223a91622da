//! Medians and quantiles, chunk by chunk. A chunk that holds whole outputs goes to the device. Longer outputs
//! are read once for each digit of a key, and counted on the CPU.

use warpfold_cpu::Passes;

use super::stage::{Host, Stage};
use super::tiling::{Chunk, Task, memory_order};
use super::{Runs, Source, packed};
use crate::backend::{Backend, Cpu};
use crate::problem::Problem;
use crate::quantiles::Selection;
use crate::tensor::allocate;
use crate::{DType, Error, Layout, Reduction, Result, Tensor};

/// Stands for the size of an output's state where there can be none.
const TOO_LARGE: usize = usize::MAX / 4;

/// As [`reduce`](super::reduce), for the problem of the `whole` and its `selection`.
pub(super) fn reduce<E: From<Error> + Send>(
    device: &dyn Backend,
    source: &dyn Source<Error = E>,
    (dtype, layout): (DType, &Layout),
    (reduction, whole, selection): (&Reduction, &Problem, &Selection),
    memory: usize,
) -> Result<Tensor, E> {
    let (cpu, is_reduced) = (Cpu::default(), reduction.reduced_axes(layout.shape().len())?);
    let on_cpu = cpu.selection(selection);
    let (digit_bits, bins) = Passes::digit(on_cpu, whole.outputs as usize, memory / 4);
    // What cannot be read again must come in whole outputs.
    let state_size = if source.can_seek() { bins.max(1) } else { TOO_LARGE };
    let task = Task {
        layout,
        is_reduced: &is_reduced,
        element_size: dtype.size(),
        output_size: whole.output_size(),
        state_size,
        largest_state: state_size,
        can_seek: source.can_seek(),
    };
    let (tiling, order) = (task.tile(memory)?, memory_order(layout));
    let runs = |chunk: &Chunk| Runs::new(layout, dtype.size(), chunk, &order);
    let describe = |chunk: &Chunk| -> Result<_> {
        let packed = packed(&chunk.shape, &order)?;
        Ok((Problem::new(dtype, &packed, reduction)?, packed))
    };
    let mut result = Gathered::new(whole, layout.shape(), &is_reduced)?;

    if !tiling.needs_partials() {
        let largest = tiling.chunks().next().expect("even an empty input is one chunk");
        let mut stage = Stage::new(device, runs(&largest).len(), memory)?;
        for chunk in tiling.chunks() {
            let (problem, packed) = describe(&chunk)?;
            stage.load(source, &runs(&chunk))?;
            result.take_in(&chunk, &stage.solve(packed, &problem)?)?;
        }
    } else if whole.result_bytes() > 0 {
        let (mut stage, mut tile) = (Host::new(&cpu), Vec::new());
        for chunk in tiling.chunks() {
            // The chunks of a tile of outputs follow one another.
            if !tile.push_mut(chunk).is_last {
                continue;
            }
            let first = describe(&tile[0])?.0;
            let mut passes = Passes::new(on_cpu, first.outputs, digit_bits);
            while !passes.is_done() {
                for chunk in &tile {
                    let (problem, packed) = describe(chunk)?;
                    stage.load(source, &runs(chunk))?;
                    let view = stage.view(dtype, packed)?;
                    // SAFETY: the problem describes the view, which has the ranking's type.
                    unsafe { passes.count(&Cpu::elements(&view, &problem)) }
                        .or(Err(Error::Interrupted))?;
                }
                passes.narrow();
            }
            let mut outputs = allocate(first.result_bytes())?;
            passes.write(&first.kept, first.first_output, &mut outputs);
            result.take_in(&tile[0], &outputs)?;
            tile.clear();
        }
    }
    Ok(whole.tensor(result.bytes)?)
}

/// The result, as an axis of quantiles and then the kept axes.
struct Gathered<'a> {
    whole: &'a Problem,
    is_reduced: &'a [bool],
    layout: Layout,
    /// Empty until there is something to put in it: a header alone allocates nothing.
    bytes: Vec<u8>,
}

impl<'a> Gathered<'a> {
    fn new(whole: &'a Problem, shape: &[usize], is_reduced: &'a [bool]) -> Result<Self> {
        let quantiles = whole.computation.options.fields as usize;
        let layout = Layout::c_order(&led_by(quantiles, shape, is_reduced))?;
        Ok(Self { whole, is_reduced, layout, bytes: Vec::new() })
    }

    /// Takes the result for the outputs of `chunk`.
    fn take_in(&mut self, chunk: &Chunk, given: &[u8]) -> Result<()> {
        if self.bytes.is_empty() {
            self.bytes = allocate(self.whole.result_bytes())?;
        }
        let tile = Chunk {
            origin: led_by(0, &chunk.origin, self.is_reduced),
            shape: led_by(self.layout.shape()[0], &chunk.shape, self.is_reduced),
            is_last: true,
        };
        let (size, c_order) =
            (self.whole.computation.options.result.size(), memory_order(&self.layout));
        for (offset, part) in Runs::new(&self.layout, size, &tile, &c_order).parts(0..given.len()) {
            self.bytes[offset..][..part.len()].copy_from_slice(&given[part]);
        }
        Ok(())
    }
}

/// `first`, and then the `values` of the kept axes.
fn led_by(first: usize, values: &[usize], is_reduced: &[bool]) -> Vec<usize> {
    let kept = values.iter().zip(is_reduced).filter(|(_, is_reduced)| !**is_reduced);
    [first].into_iter().chain(kept.map(|(&value, _)| value)).collect()
}
