//! Cuts an input into chunks that fit in memory. It reads no data and knows no device.

use crate::{Error, Layout, Result};

/// Reads this long cost a disk little more for each byte than sequential ones.
const GOOD_RUN: usize = 64 << 10;
/// Reads this long are still cheaper than the partial states that longer ones would need.
const SHORTEST_RUN: usize = 16 << 10;

/// Bytes for an output that hold the packed state of ordinary data.
const USUAL_STATE: usize = 24;

/// What there is to cut.
pub(super) struct Task<'a> {
    pub layout: &'a Layout,
    pub is_reduced: &'a [bool],
    /// Bytes in an element, a finished output and a partial state.
    pub element_size: usize,
    pub output_size: usize,
    pub state_size: usize,
    /// The most that the hardest data can make of a state.
    pub largest_state: usize,
    pub can_seek: bool,
}

/// A box of the input.
#[derive(Clone, Debug)]
pub(super) struct Chunk {
    pub origin: Vec<usize>,
    pub shape: Vec<usize>,
    /// Whether no later chunk adds to its outputs.
    pub is_last: bool,
}

/// A grid of chunks, and the order in which to visit them.
#[derive(Debug)]
pub(super) struct Tiling<'a> {
    whole: &'a [usize],
    is_reduced: &'a [bool],
    /// The shape of a chunk, unless the input ends sooner.
    take: Vec<usize>,
    /// The axes of the grid, fastest first.
    visit: Vec<usize>,
}

/// The axes by stride, smallest first and broadcast ones last.
pub(super) fn memory_order(layout: &Layout) -> Vec<usize> {
    let mut order: Vec<_> = (0..layout.shape().len()).rev().collect();
    order.sort_by_key(|&axis| layout.strides()[axis].unsigned_abs().wrapping_sub(1));
    order
}

impl<'a> Task<'a> {
    /// A tiling for which two chunks, their outputs and the live partial states fit in `memory`.
    pub fn tile(&self, memory: usize) -> Result<Tiling<'a>> {
        let Some(take) = self.chunk_shape(memory) else {
            let (mut short, mut needed) =
                (memory, self.cost(self.layout.shape(), self.output_size));
            while needed - short > 1 {
                let middle = short.midpoint(needed);
                *if self.chunk_shape(middle).is_some() { &mut needed } else { &mut short } = middle;
            }
            return Err(Error::TooLittleMemory { needed, limit: memory });
        };
        let mut visit = memory_order(self.layout);
        if self.can_seek {
            // Finishing one tile of outputs before the next keeps only its states alive.
            visit.sort_by_key(|&axis| !self.is_reduced[axis]);
        }
        Ok(Tiling::new(self.layout.shape(), self.is_reduced, take, visit))
    }

    fn chunk_shape(&self, memory: usize) -> Option<Vec<usize>> {
        let whole = self.layout.shape();
        if self.layout.is_empty() || self.cost(whole, self.output_size) <= memory {
            return Some(whole.to_vec());
        }
        self.whole_outputs(memory / 2).or_else(|| self.partial_outputs(memory))
    }

    /// A chunk that holds every element of its outputs, if such chunks can be read well.
    fn whole_outputs(&self, room: usize) -> Option<Vec<usize>> {
        let (whole, order) = (self.layout.shape(), memory_order(self.layout));
        let mut take: Vec<_> =
            whole.iter().zip(self.is_reduced).map(|(&n, &all)| if all { n } else { 1 }).collect();
        for &axis in order.iter().filter(|&&axis| !self.is_reduced[axis]) {
            if !self.grow(&mut take, axis, self.output_size, room, usize::MAX)? {
                break;
            }
        }
        let uncut = order.iter().take_while(|&&axis| take[axis] == whole[axis]).count();
        let run: usize = order.iter().take(uncut + 1).map(|&axis| take[axis]).product();
        let is_one_run = run == take.iter().product::<usize>();
        let has_long_runs = run * self.element_size >= SHORTEST_RUN.min(room / 16);
        let fits = self.cost(&take, self.output_size) <= room;
        (fits && (is_one_run || self.can_seek && has_long_runs)).then_some(take)
    }

    /// A chunk that leaves some elements of its outputs to others.
    fn partial_outputs(&self, memory: usize) -> Option<Vec<usize>> {
        let (whole, order) = (self.layout.shape(), memory_order(self.layout));
        let (live, reserved) = if self.can_seek {
            let live = (GOOD_RUN / self.element_size).min(memory / 4 / self.largest_state).max(1);
            (live, (live * self.largest_state).min(memory / 4))
        } else {
            // Every output inside the slowest reduced axis is met again and again until it ends.
            let slowest = order.iter().rposition(|&a| self.is_reduced[a] && whole[a] > 1)?;
            let inner = order[..slowest].iter().filter(|&&a| !self.is_reduced[a]);
            let live: usize = inner.map(|&a| whole[a]).product();
            let most = memory - memory / 4;
            if live.saturating_mul(self.state_size.min(USUAL_STATE)) > most {
                return None;
            }
            (live, live.saturating_mul(self.state_size).min(most))
        };
        let room = (memory - reserved) / 2;
        let mut take = vec![1; whole.len()];
        let mut is_tile_full = false;
        for &axis in &order {
            let is_kept = !self.is_reduced[axis];
            if is_kept && is_tile_full {
                continue;
            }
            let most = if is_kept { live / self.outputs(&take) } else { usize::MAX };
            if !self.grow(&mut take, axis, self.state_size, room, most)? {
                if !(is_kept && self.can_seek) {
                    break;
                }
                is_tile_full = true;
            }
        }
        (self.cost(&take, self.state_size) <= room).then_some(take)
    }

    /// Lengthens `take` from 1 along `axis`, to at most `most`, while it fits in `room`. Says
    /// whether it reached the end of the axis, or nothing if it did not fit to begin with.
    fn grow(
        &self,
        take: &mut [usize],
        axis: usize,
        output_size: usize,
        room: usize,
        most: usize,
    ) -> Option<bool> {
        let (extent, cost) = (self.layout.shape()[axis], self.cost(take, output_size));
        let step = if self.is_reduced[axis] { self.cost(take, 0) } else { cost };
        let length = (1 + room.checked_sub(cost)? / step).min(most).min(extent);
        // Round lengths keep the rows of a packed chunk aligned for wide loads.
        take[axis] = if length < extent && length > 1024 { length / 64 * 64 } else { length };
        Some(length == extent)
    }

    fn outputs(&self, shape: &[usize]) -> usize {
        shape.iter().zip(self.is_reduced).filter(|(_, reduced)| !**reduced).map(|x| x.0).product()
    }

    fn cost(&self, shape: &[usize], output_size: usize) -> usize {
        shape.iter().product::<usize>() * self.element_size + self.outputs(shape) * output_size
    }
}

impl<'a> Tiling<'a> {
    pub fn new(
        whole: &'a [usize],
        is_reduced: &'a [bool],
        take: Vec<usize>,
        visit: Vec<usize>,
    ) -> Self {
        Self { whole, is_reduced, take, visit }
    }

    /// Whether one chunk holds the whole input.
    pub fn is_single(&self) -> bool {
        self.take == self.whole
    }

    /// The most elements of one output that a chunk has.
    pub fn depth(&self) -> usize {
        let axes = self.take.iter().zip(self.is_reduced);
        axes.map(|(&take, &is_reduced)| if is_reduced { take } else { 1 }).product()
    }

    /// Whether several chunks share an output.
    pub fn needs_partials(&self) -> bool {
        self.visit.iter().any(|&axis| self.is_reduced[axis] && self.take[axis] < self.whole[axis])
    }

    /// Every chunk. None is larger than the first.
    pub fn chunks(&self) -> impl Iterator<Item = Chunk> {
        let origins = std::iter::successors(Some(vec![0; self.whole.len()]), |origin| {
            let mut next = origin.clone();
            for &axis in &self.visit {
                next[axis] += self.take[axis];
                if next[axis] < self.whole[axis] {
                    return Some(next);
                }
                next[axis] = 0;
            }
            None
        });
        origins.map(|origin| {
            let left = |axis: usize| self.whole[axis] - origin[axis];
            let axes = 0..self.whole.len();
            let shape = axes.clone().map(|axis| self.take[axis].min(left(axis))).collect();
            let is_last = axes.filter(|&a| self.is_reduced[a]).all(|a| left(a) <= self.take[a]);
            Chunk { origin, shape, is_last }
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::super::Runs;
    use super::*;

    fn task<'a>(layout: &'a Layout, is_reduced: &'a [bool], can_seek: bool) -> Task<'a> {
        Task {
            layout,
            is_reduced,
            element_size: 4,
            output_size: 4,
            state_size: 88,
            largest_state: 88,
            can_seek,
        }
    }

    #[test]
    fn chunks_cover_the_input_once_and_fit() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let shape: Vec<_> = (0..random.usize(..5)).map(|_| random.usize(1..9)).collect();
            let is_reduced: Vec<_> = shape.iter().map(|_| random.bool()).collect();
            let dense = if random.bool() { Layout::c_order } else { Layout::fortran_order };
            let layout = dense(&shape).unwrap();
            let task = task(&layout, &is_reduced, random.bool());
            let mut memory = random.usize(1..layout.len() * 6 + 400);
            if let Err(Error::TooLittleMemory { needed, .. }) = task.tile(memory) {
                assert!(!task.can_seek || needed < 400);
                memory = needed;
            }
            let tiling = task.tile(memory).unwrap();
            let (mut offsets, mut live) = (Vec::new(), HashMap::new());
            for chunk in tiling.chunks() {
                let runs = Runs::new(&layout, 1, &chunk, &memory_order(&layout));
                offsets.extend(runs.parts(0..runs.len()).flat_map(|(at, n)| at..at + n.len()));
                let tile: Vec<_> =
                    chunk.origin.iter().zip(&is_reduced).filter(|x| !x.1).map(|x| *x.0).collect();
                let (states, output) =
                    if tiling.needs_partials() { (USUAL_STATE, 88) } else { (0, 4) };
                live.insert(tile.clone(), task.outputs(&chunk.shape) * states);
                let chunks = if tiling.is_single() { 1 } else { 2 };
                let used = chunks * task.cost(&chunk.shape, output) + live.values().sum::<usize>();
                assert!(used <= memory, "{tiling:?} uses {used} of {memory}");
                if chunk.is_last {
                    live.remove(&tile);
                }
            }
            if task.can_seek {
                offsets.sort_unstable();
            }
            assert!(live.is_empty() && offsets.into_iter().eq(0..layout.len()), "{tiling:?}");
        }
    }

    #[test]
    fn partials_are_used_only_to_avoid_short_reads() {
        for (shape, is_reduced, expected) in [
            ([2_000, 1_000_000], [true, false], false),
            ([2_000, 1_000_000], [false, true], false),
            ([1_000_000, 2_000], [true, false], true),
            ([2, 1_000_000_000], [false, true], true),
        ] {
            let layout = Layout::c_order(&shape).unwrap();
            let tiling = task(&layout, &is_reduced, true).tile(256 << 20).unwrap();
            assert_eq!(tiling.needs_partials(), expected, "{tiling:?}");
        }
    }
}
