//! Gathers what each chunk gives into the result.

use std::collections::HashMap;

use rayon::prelude::*;

use super::Runs;
use super::tiling::Chunk;
use crate::computation::Computation;
use crate::problem::Problem;
use crate::tensor::allocate;
use crate::{Layout, Result, Tensor};

/// States that are worth handing to another thread.
const GRAIN: usize = 1 << 12;

pub(super) struct Outputs<'a> {
    whole: &'a Problem,
    /// The kept axes, and the result's layout over them.
    kept: Vec<usize>,
    layout: Layout,
    /// What makes the states that chunks give, if they do not give finished outputs.
    partial: Option<Computation>,
    /// The states of each tile of outputs that is begun and not finished, by its origin.
    live: HashMap<Vec<usize>, Vec<u8>>,
    /// Empty until there is something to put in it: a header alone allocates nothing.
    result: Vec<u8>,
}

impl<'a> Outputs<'a> {
    pub fn new(
        whole: &'a Problem,
        shape: &[usize],
        is_reduced: &[bool],
        partial: Option<Computation>,
    ) -> Result<Self> {
        let kept: Vec<_> = (0..shape.len()).filter(|&axis| !is_reduced[axis]).collect();
        let layout = Layout::c_order(&along(&kept, shape))?;
        Ok(Self { whole, kept, layout, partial, live: HashMap::new(), result: Vec::new() })
    }

    /// Takes the outputs or states of `chunk`, in C order.
    pub fn take_in(&mut self, chunk: &Chunk, mut given: Vec<u8>) -> Result<()> {
        let (origin, shape) = (along(&self.kept, &chunk.origin), along(&self.kept, &chunk.shape));
        let (count, output_size) = (self.whole.count.elements, self.whole.output_size());
        if let Some(partial) = self.partial {
            let share = GRAIN * partial.state_size();
            if let Some(mut states) = self.live.remove(&origin) {
                let pairs = states.par_chunks_mut(share).zip(given.par_chunks(share));
                pairs.for_each(|(states, others)| partial.merge(states, others));
                given = states;
            }
            if !chunk.is_last {
                self.live.insert(origin, given);
                return Ok(());
            }
            let mut finished = allocate(given.len() / partial.state_size() * output_size)?;
            let pairs = given.par_chunks(share).zip(finished.par_chunks_mut(GRAIN * output_size));
            pairs.for_each(|(states, outputs)| partial.finish(states, count, outputs));
            given = finished;
        }
        if shape == self.layout.shape() {
            self.result = given;
            return Ok(());
        }
        if self.result.is_empty() {
            self.result = allocate(self.whole.result_bytes())?;
        }
        let c_order: Vec<_> = (0..shape.len()).rev().collect();
        let tile = Chunk { origin, shape, is_last: true };
        let runs = Runs::new(&self.layout, output_size, &tile, &c_order);
        for (offset, part) in runs.parts(0..given.len()) {
            self.result[offset..][..part.len()].copy_from_slice(&given[part]);
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Tensor> {
        self.whole.tensor(self.result)
    }
}

fn along(axes: &[usize], values: &[usize]) -> Vec<usize> {
    axes.iter().map(|&axis| values[axis]).collect()
}
