//! The states of one tile's outputs, behind an interface that hides the fold.

mod plain;
mod states;
mod vector;

use std::ops::Range;

use warpfold_kernels::fold::Positions;
use warpfold_kernels::index::Offset;

pub use self::plain::plain_folder;
pub use self::vector::vector_folder;
use crate::lanes::{Ahead, GROUP};
use crate::output::{Output, Places};
use crate::plan::LaneMap;

/// Some lanes of up to [`GROUP`] rows.
pub struct Panel<'a> {
    /// Each row's value for the first lane.
    pub rows: &'a [*const u8],
    /// For each row, as many bytes that are worth prefetching.
    pub ahead: &'a [*const u8; GROUP],
    /// Rows that these lanes have taken since they were last settled.
    pub first_row: usize,
    /// Which lanes. It starts with a set.
    pub lanes: Range<usize>,
    /// Where each row is. An element's position is its row's plus its lane's.
    pub offsets: &'a [Offset],
    /// What every lane is.
    pub map: &'a LaneMap,
}

/// A fold at work on one tile.
pub trait Folder {
    /// The states of the tile's outputs.
    fn tile(&mut self) -> &mut dyn Tile;

    /// Takes a run into output `slot`, while prefetching from `ahead`. Slots come in order.
    ///
    /// # Safety
    /// `values` must point to `len` aligned values.
    unsafe fn along(
        &mut self,
        slot: usize,
        values: *const u8,
        len: usize,
        positions: Positions,
        ahead: &Ahead,
    );

    /// Takes a panel into its lanes.
    ///
    /// # Safety
    /// Each row must hold aligned values for the lanes, rounded up to whole sets.
    unsafe fn across(&mut self, panel: Panel);

    /// Moves into the outputs what the first `width` lanes have taken, which was `rows`.
    fn settle(&mut self, rows: &[Offset], map: &LaneMap, width: usize);

    /// As [`settle`](Self::settle) and then [`Tile::finish`], where each lane has taken
    /// the whole of one output.
    ///
    /// # Safety
    /// As [`Output::emit`].
    unsafe fn finish_lanes(
        &mut self,
        rows: &[Offset],
        map: &LaneMap,
        places: Places,
        output: &Output,
    );
}

/// The states of one tile's outputs.
pub trait Tile {
    /// Starts a tile with this many outputs.
    fn start(&mut self, outputs: usize);

    /// The outputs' states.
    fn save(&mut self) -> Vec<u8>;

    /// Merges in what [`save`](Self::save) gave for the same tile.
    fn merge(&mut self, saved: &[u8]);

    /// Writes the results.
    ///
    /// # Safety
    /// As [`Output::emit`].
    unsafe fn finish(&mut self, places: Places, output: &Output);
}
