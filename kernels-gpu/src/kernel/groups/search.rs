//! Cuts segments of any lengths into equal shares of work, by binary searches of their offsets.

use bytemuck::{Pod, Zeroable};

use super::{Integers, partition_point, thread_in_grid};
use crate::kernel::{Helper, Kind};
use crate::simt::{Address, Machine};

/// A segment costs as much as this many rows, besides its own.
pub const SEGMENT_COST: u64 = 4;
/// The owner of a chunk that is not inside one segment.
pub const NO_OWNER: u32 = u32::MAX;
/// Flags for the segments in doubt, each of which stands for those with its low bits.
pub const FLAGS: u32 = 4096;

/// What this kernel writes at the start of its part of the scratch memory, as `u32`s: a flag for any
/// doubt, [`FLAGS`] more, an owner for each chunk, and the first segment of each tile and of the end.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Shares {
    /// Where that part is in the scratch memory.
    pub start: u64,
    /// log2 of the rows in a chunk, and of the cost of a tile.
    pub bits: u64,
    /// Whole chunks in the axis.
    pub chunks: u64,
    /// A tile has the segments that start within its share of the cost.
    pub tiles: u64,
}

impl Shares {
    const FIRST_OWNER: u64 = 1 + FLAGS as u64;

    /// How many `u32`s.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn words(&self) -> u64 {
        Self::FIRST_OWNER + self.chunks + self.tiles + 1
    }

    /// Where the flag for any doubt is.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn any_doubt(&self) -> u64 {
        self.start
    }

    /// Where the flag of `segment` is.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn doubt(&self, segment: u32) -> u64 {
        self.start + u64::from(1 + segment % FLAGS) * 4
    }

    /// Where the owner of `chunk` is.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn owner(&self, chunk: u64) -> u64 {
        self.start + (Self::FIRST_OWNER + chunk) * 4
    }

    /// Where the first segment of `tile` is.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn first_segment(&self, tile: u64) -> u64 {
        self.owner(self.chunks + tile)
    }
}

/// The kernel's parameters.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Params {
    /// The memory that the launches of a plan share.
    pub scratch: Address,
    /// One more than there are segments.
    pub offsets: Integers,
    /// How many segments.
    pub segments: u64,
    /// Rows in the axis.
    pub rows: u64,
    /// What to write.
    pub shares: Shares,
}

/// The kernel. It has a thread for each word.
pub struct Search;

impl Helper for Search {
    const KIND: Kind = Kind::Search;
    type Params = Params;

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn run<S: Machine>(simt: &S, params: &Params) {
        let (shares, segments, word) =
            (&params.shares, params.segments as u32, thread_in_grid(simt));
        // SAFETY: it is called with no more than the number of segments.
        let offset =
            |index: u32| unsafe { params.offsets.range(simt, index, 0, params.rows).start };
        let value = match word.checked_sub(Shares::FIRST_OWNER) {
            _ if word >= shares.words() => return,
            None => 0,
            Some(chunk) if chunk < shares.chunks => {
                let started =
                    partition_point(segments, |index| offset(index) <= chunk << shares.bits);
                let is_inside = started > 0 && offset(started) >= (chunk + 1) << shares.bits;
                if is_inside { started - 1 } else { NO_OWNER }
            }
            Some(item) => partition_point(segments, |index| {
                offset(index) + SEGMENT_COST * u64::from(index)
                    < (item - shares.chunks) << shares.bits
            }),
        };
        // SAFETY: the planner left room for every word, and this one is this thread's.
        unsafe { simt.store_global(params.scratch + shares.start + word * 4, value) };
    }
}
