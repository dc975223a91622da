//! Shares memory out among the rows, the index and the unfinished groups. It reads no data.

use crate::groups::Grouped;
use crate::{Error, Layout, Result};

/// Reads shorter than this cost more than another pass over the input does.
const SHORTEST_RUN: usize = 4 << 10;

/// What is in hand at one time.
#[derive(Debug)]
pub(super) struct Budget {
    /// The shape of a tile: some columns, and all the rows.
    pub tile: Vec<usize>,
    /// How a tile is cut, unless it is reduced at once.
    pub pieces: Option<Pieces>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Pieces {
    pub rows: usize,
    pub groups: usize,
}

impl Budget {
    /// `order` lists the axes of `layout`, fastest first. Without `can_seek`, the tiles and their
    /// rows follow one another in that order, and are read once.
    pub fn new(
        problem: &Grouped,
        (layout, order, axis): (&Layout, &[usize], usize),
        can_seek: bool,
        memory: usize,
    ) -> Result<Self> {
        let (shape, computation) = (layout.shape(), &problem.whole.computation);
        if layout.is_empty() {
            return Ok(Self { tile: shape.to_vec(), pieces: None });
        }
        let (size, index_size) = (computation.options.input.size(), problem.index.dtype.size());
        let (groups, result) = (problem.groups as usize, computation.result_size());
        let tile_of = |mut columns: usize| {
            let mut tile = shape.to_vec();
            for &kept in order.iter().filter(|&&other| other != axis) {
                tile[kept] = columns.clamp(1, shape[kept]);
                columns /= shape[kept];
            }
            tile
        };
        // The columns that lie within one row, and the fewest of those that are worth reading.
        let inner: usize =
            order.iter().take_while(|&&it| it != axis).map(|&it| shape[it]).product();
        let fewest = if can_seek { inner.min(SHORTEST_RUN / size) } else { inner };

        // A device's scratch memory may be as large as its input. With ids it has every group's state.
        let half = memory / 2;
        let table = if problem.is_by_ids { computation.state_size() + size_of::<u64>() } else { 0 };
        let column = (shape[axis] * size).saturating_add(groups * (result + table));
        let whole_columns = half.saturating_sub(problem.index.len() * index_size) / column;
        if whole_columns >= fewest {
            return Ok(Self { tile: tile_of(whole_columns), pieces: None });
        }

        // One half is for the groups. A state is held by the device, handed back, and merged into another.
        let state = 3 * computation.partial().state_size() + result;
        let unfinished = if problem.is_by_ids { groups.max(1) } else { 1 };
        let needed =
            |columns: usize| columns.saturating_mul(state).saturating_add(size_of::<u64>());
        if !can_seek && needed(inner).saturating_mul(unfinished) > half {
            let needed = needed(inner).saturating_mul(2 * unfinished);
            return Err(Error::TooLittleMemory { needed, limit: memory });
        }
        let columns =
            ((half / unfinished).saturating_sub(size_of::<u64>()) / state).clamp(fewest, inner);
        let tile = tile_of(columns.min(half / state));
        let columns = tile.iter().product::<usize>() / shape[axis];
        let (row, group) = match problem.is_by_ids {
            true => (columns * size + index_size + size_of::<u32>(), needed(columns)),
            false => (columns * size, columns * result + index_size + 3 * size_of::<u64>()),
        };
        let pieces = Pieces { rows: (half / 2 / row).max(1), groups: (half / group).max(1) };
        Ok(Self { tile, pieces: Some(pieces) })
    }
}
