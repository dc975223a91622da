//! Gathers what each chunk gives into the result.

use std::collections::HashMap;

use super::Runs;
use super::tiling::Chunk;
use crate::partial::Store;
use crate::problem::Problem;
use crate::tensor::allocate;
use crate::{Error, Layout, Result, Tensor};

/// Unfinished outputs may take this much under any limit.
const LEAST_LIMIT: usize = 1 << 20;

pub(super) struct Outputs<'a> {
    whole: &'a Problem,
    /// The kept axes, and the result's layout over them.
    kept: Vec<usize>,
    layout: Layout,
    /// What is known of each tile of outputs that is begun and not finished, by its origin.
    live: HashMap<Vec<usize>, Store>,
    /// The bytes that those hold, and the most that they may.
    held: usize,
    limit: usize,
    /// Empty until there is something to put in it: a header alone allocates nothing.
    result: Vec<u8>,
}

impl<'a> Outputs<'a> {
    pub fn new(
        whole: &'a Problem,
        shape: &[usize],
        is_reduced: &[bool],
        limit: usize,
    ) -> Result<Self> {
        let kept: Vec<_> = (0..shape.len()).filter(|&axis| !is_reduced[axis]).collect();
        let layout = Layout::c_order(&along(&kept, shape))?;
        Ok(Self { whole, kept, layout, live: HashMap::new(), held: 0, limit, result: Vec::new() })
    }

    /// The shape of the outputs of `chunk`.
    pub fn shape_of(&self, chunk: &Chunk) -> Vec<usize> {
        along(&self.kept, &chunk.shape)
    }

    /// Takes what `chunk` tells of outputs that it shares with other chunks.
    pub fn take_part(&mut self, chunk: &Chunk, mut store: Store) -> Result<()> {
        let origin = along(&self.kept, &chunk.origin);
        if let Some(earlier) = self.live.remove(&origin) {
            self.held -= earlier.size();
            store = earlier.merged(&[&store])?;
        }
        if chunk.is_last {
            return self.take_in(chunk, store.finish(self.whole.count.elements)?);
        }
        if self.held + store.size() > self.limit / 2 {
            store.fold_rows()?;
        }
        self.held += store.size();
        self.live.insert(origin, store);
        if self.held > self.limit.max(LEAST_LIMIT) {
            let most = Store::most_bytes(&self.whole.computation.partial());
            let needed = (self.layout.len().saturating_mul(most)).max(self.held);
            return Err(Error::TooLittleMemory { needed, limit: self.limit });
        }
        Ok(())
    }

    /// Takes the finished outputs of `chunk`, in C order.
    pub fn take_in(&mut self, chunk: &Chunk, given: Vec<u8>) -> Result<()> {
        let (origin, shape) = (along(&self.kept, &chunk.origin), self.shape_of(chunk));
        let tile = Chunk { origin, shape, is_last: true };
        place(given, &tile, (self.whole, &self.layout), &mut self.result)
    }

    pub fn finish(self) -> Result<Tensor> {
        self.whole.tensor(self.result)
    }
}

/// Puts the outputs of `tile`, `given` in C order, among those of `whole`, which have this `layout`.
/// `result` is empty until there is something to put in it.
pub(super) fn place(
    given: Vec<u8>,
    tile: &Chunk,
    (whole, layout): (&Problem, &Layout),
    result: &mut Vec<u8>,
) -> Result<()> {
    if tile.shape == layout.shape() {
        *result = given;
        return Ok(());
    }
    if result.is_empty() {
        *result = allocate(whole.result_bytes())?;
    }
    let c_order: Vec<_> = (0..tile.shape.len()).rev().collect();
    let runs = Runs::new(layout, whole.output_size(), tile, &c_order);
    for (offset, part) in runs.parts(0..given.len()) {
        result[offset..][..part.len()].copy_from_slice(&given[part]);
    }
    Ok(())
}

fn along(axes: &[usize], values: &[usize]) -> Vec<usize> {
    axes.iter().map(|&axis| values[axis]).collect()
}
