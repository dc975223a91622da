//! The elements of a strided view, as keys.

use std::ops::Range;

use warpfold_kernels::index::{Axis, Offset};
use warpfold_kernels::select::Ranking;
use warpfold_kernels::select::key::{Order, Stored};

use crate::isa::Isa;
use crate::table;

/// Columns that are read together, so that a cache line is not fetched for one element.
const LEAST_COLUMNS: u64 = 16;
/// Rows that those are read across at once: few enough to stay in the cache, whatever their stride.
const ROWS: u64 = 8;
/// Neighbours that pay for calling a loop with vector instructions.
const LEAST_VECTORISED: u64 = 32;
/// The keys and the outputs that a tile is filled up to.
const TILE_KEYS: u64 = 1 << 14;
const TILE_OUTPUTS: u64 = 256;

/// A view, whose elements are readable and unchanged while this lives. No extent is 0, and no two coordinates
/// along the kept axes name the same output.
pub struct Elements<'a> {
    /// The element with the lowest address. It may be unaligned.
    pub input: *const u8,
    /// The kept axes, smallest stride first. Indices step the output.
    pub kept: &'a [Axis],
    /// The reduced axes, likewise.
    pub reduced: &'a [Axis],
    /// The output that the first element belongs to.
    pub first_output: i64,
}

// SAFETY: the elements are only read.
unsafe impl Sync for Elements<'_> {}

impl Elements<'_> {
    pub(super) fn outputs(&self) -> u64 {
        table::count(self.kept)
    }

    /// Whether neighbours in memory belong to different outputs.
    fn is_columnar(&self) -> bool {
        let stride = |axes: &[Axis]| axes.first().map(|axis| axis.step.data);
        stride(self.kept).zip(stride(self.reduced)).is_some_and(|(kept, reduced)| kept < reduced)
    }

    /// How many outputs of `count` elements to read together.
    pub(super) fn tile_width(&self, count: u64) -> u64 {
        let least = if self.is_columnar() { LEAST_COLUMNS } else { 1 };
        (TILE_KEYS / count.max(1)).clamp(least, TILE_OUTPUTS).min(self.outputs())
    }

    /// The first element of each of these `outputs`, and its index in the result.
    pub(super) fn starts(&self, outputs: Range<u64>) -> Vec<Offset> {
        let mut starts = Vec::new();
        table::list(self.kept, Offset { data: 0, index: self.first_output }, outputs, &mut starts);
        starts
    }

    /// Fills the start of `keys` with those of the elements in `range`, for one of `starts` after another.
    ///
    /// # Safety
    /// The elements are of the ranking's type, and those exist.
    pub(super) unsafe fn gather(
        &self,
        ranking: &Ranking,
        starts: &[Offset],
        range: Range<u64>,
        keys: &mut [u64],
    ) {
        let gather = match ranking.input.size() {
            1 => Self::gather_as::<u8>,
            2 => Self::gather_as::<u16>,
            4 => Self::gather_as::<u32>,
            _ => Self::gather_as::<u64>,
        };
        // SAFETY: the caller's contract.
        unsafe { gather(self, ranking.order, starts, range, keys) }
    }

    /// # Safety
    /// As [`gather`](Self::gather), for elements stored as `B`.
    unsafe fn gather_as<B: Stored>(
        &self,
        order: Order,
        starts: &[Offset],
        range: Range<u64>,
        keys: &mut [u64],
    ) {
        let (run, isa) = (self.reduced.first().unwrap_or(&Axis::UNIT), Isa::best());
        let most = if self.is_columnar() { ROWS } else { u64::MAX };
        let (mut next, per_output) = (range.start, (range.end - range.start) as usize);
        while next < range.end {
            let len = (run.extent - next % run.extent).min(range.end - next).min(most);
            let offset = table::locate(self.reduced, next).data;
            for (start, keys) in starts.iter().zip(keys.chunks_exact_mut(per_output)) {
                let first = self.input.wrapping_offset((start.data + offset) as isize);
                let keys = &mut keys[(next - range.start) as usize..][..len as usize];
                // SAFETY: the caller's contract.
                unsafe {
                    if run.step.data == size_of::<B>() as i64 && len >= LEAST_VECTORISED {
                        let step = size_of::<B>() as isize;
                        isa.run(
                            #[inline(always)]
                            || read_keys::<B>(order, first, step, keys),
                        );
                    } else {
                        read_keys::<B>(order, first, run.step.data as isize, keys);
                    }
                }
            }
            next += len;
        }
    }
}

/// Fills `keys` from the elements at `first`, and at each `step` of bytes from there.
///
/// # Safety
/// They are readable.
#[inline(always)]
unsafe fn read_keys<B: Stored>(order: Order, first: *const u8, step: isize, keys: &mut [u64]) {
    for (index, key) in keys.iter_mut().enumerate() {
        // SAFETY: the caller's contract.
        let bits = unsafe { first.offset(index as isize * step).cast::<B>().read_unaligned() };
        *key = order.key::<B, u64>(bits.into());
    }
}
