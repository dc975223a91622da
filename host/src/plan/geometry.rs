//! The geometry of the short and columns kernels: which part of each axis a box holds, and where it lies in
//! shared memory.

use warpfold_kernels::index::{Axes, Axis, Divisor, MAX_AXES};
use warpfold_kernels::kernel::boxes::{Boxes, Crossing, RunAxis, Size};

use super::{SECTOR, VECTOR};
use crate::problem::memory_order;

pub(super) const CACHE_LINE: u64 = 128;

/// Blocks this close in the grid run at about the same time.
const CONCURRENT_BLOCKS: u64 = 256;

/// How a box covers the axes of one kind: the innermost ones whole, then a piece of one more.
#[derive(Clone, Debug)]
pub(super) struct Cover {
    /// Those in the box, with the extents it holds of them, and then those outside.
    axes: Vec<Axis>,
    /// How many are in the box. The last of them is the one that is cut.
    held: usize,
    /// The whole extent of that axis, and its pieces.
    whole: u64,
    pieces: u64,
    /// If a second axis is cut: its index, and its whole extent.
    crossed: Option<(usize, u64)>,
    /// How many of the axes outside the box are counted before the one that is cut.
    early: usize,
}

/// A piece of `axis` with at most `room` coordinates. Pieces are near equal, and a multiple of `granule`
/// if they can be.
fn piece(axis: &Axis, room: u64, granule: u64) -> Axis {
    let granule = if granule <= room { granule } else { 1 };
    let pieces = axis.extent.div_ceil(room / granule * granule);
    Axis {
        extent: axis.extent.div_ceil(pieces).next_multiple_of(granule).min(axis.extent),
        ..*axis
    }
}

impl Cover {
    /// Covers at most `limit` coordinates. The axis that is cut has pieces of whole `granule`s if it can.
    pub fn new(axes: &[Axis], limit: u64, granule: impl Fn(&Axis) -> u64) -> Self {
        let mut axes = if axes.is_empty() { vec![Axis::UNIT] } else { axes.to_vec() };
        let (mut cut, mut room) = (0, limit.max(1));
        while cut + 1 < axes.len() && axes[cut].extent <= room {
            (cut, room) = (cut + 1, room / axes[cut].extent);
        }
        let whole = axes[cut].extent;
        if whole > room {
            axes[cut] = piece(&axes[cut], room, granule(&axes[cut]));
        }
        let pieces = whole.div_ceil(axes[cut].extent);
        Self { axes, held: cut + 1, whole, pieces, crossed: None, early: 0 }
    }

    /// As [`new`](Self::new), after the result's innermost axes: at most `width` coordinates of them.
    pub fn crossed(axes: &[Axis], width: u64, limit: u64, granule: impl Fn(&Axis) -> u64) -> Self {
        let (mut axes, mut leading, mut crossed) = (axes.to_vec(), 0, None);
        let mut room = width.min(limit);
        while room > 1
            && let Some(next) =
                (leading..axes.len()).min_by_key(|&index| axes[index].step.index.abs())
        {
            let axis = axes[next];
            axes[leading..=next].rotate_right(1);
            if axis.extent > room {
                // An axis that also comes next in memory needs no cut of its own.
                if next > leading {
                    (axes[leading], crossed) =
                        (piece(&axis, room, 4), Some((leading, axis.extent)));
                }
                break;
            }
            (leading, room) = (leading + 1, room / axis.extent);
        }
        Self { crossed, ..Self::new(&axes, limit, granule) }
    }

    /// The same boxes, in an order that brings together those whose outputs share sectors: the
    /// result's innermost axes, if they are outside the box and short, are counted first.
    pub fn with_neighbours_together(mut self, output_size: u64) -> Self {
        let (first, mut blocks) = (self.held, self.crossing_pieces());
        let cut = self.axes[self.cut()].step.index.unsigned_abs();
        while let Some(next) = (first + self.early..self.axes.len())
            .min_by_key(|&index| self.axes[index].step.index.abs())
        {
            let Axis { extent, step } = self.axes[next];
            blocks = blocks.saturating_mul(extent);
            let is_near = step.index.unsigned_abs() < cut.min(4 * CACHE_LINE / output_size);
            if !is_near || blocks > CONCURRENT_BLOCKS {
                break;
            }
            self.axes[first + self.early..=next].rotate_right(1);
            self.early += 1;
        }
        self
    }

    /// Whether the box takes the axes in memory's order.
    pub fn follows_memory(&self) -> bool {
        self.inside().is_sorted_by_key(memory_order)
    }

    /// Outputs in one piece of the crossing, if there is one.
    pub fn crossing_len(&self) -> Option<u64> {
        self.crossed.map(|(index, _)| self.axes[..=index].iter().map(|axis| axis.extent).product())
    }

    fn crossing_pieces(&self) -> u64 {
        self.crossed.map_or(1, |(index, whole)| whole.div_ceil(self.axes[index].extent))
    }

    /// The kernel's form of the first cut. A cover that is not crossed has one piece: the whole box.
    pub fn crossing(&self) -> Crossing {
        let (piece, whole) =
            self.crossed.map_or((Axis::UNIT, 1), |(index, whole)| (self.axes[index], whole));
        let len = self.crossing_len().unwrap_or(self.len());
        let (pieces, tiles) = (self.crossing_pieces(), self.count_for_each_piece());
        // Neighbours share sectors, so both kinds should run before L2 has let those go.
        let counts_pieces_first = pieces < tiles;
        Crossing {
            fastest: Divisor::new(if counts_pieces_first { pieces } else { tiles }),
            counts_pieces_first: counts_pieces_first.into(),
            early: Divisor::new(
                self.outside()[..self.early].iter().map(|axis| axis.extent).product(),
            ),
            extent: Divisor::new(len),
            piece_step: piece.step.times(piece.extent),
            last_piece: (pieces - 1) as u32,
            last_extent: (len / piece.extent * (whole - (pieces - 1) * piece.extent)) as u32,
        }
    }

    /// Coordinates in one box.
    pub fn len(&self) -> u64 {
        self.inside().iter().map(|axis| axis.extent).product()
    }

    pub fn inside(&self) -> &[Axis] {
        &self.axes[..self.held]
    }

    fn outside(&self) -> &[Axis] {
        &self.axes[self.held..]
    }

    /// Boxes in all.
    pub fn count(&self) -> u64 {
        self.count_for_each_piece() * self.crossing_pieces()
    }

    fn count_for_each_piece(&self) -> u64 {
        self.pieces * self.outside().iter().map(|axis| axis.extent).product::<u64>()
    }

    /// The index of the axis that is cut.
    pub fn cut(&self) -> usize {
        self.held - 1
    }

    /// The kernel's form. `size` gives that of a box which holds so much of the cut axis.
    pub fn boxes(&self, size: impl Fn(u64) -> Size) -> Boxes {
        let piece = self.axes[self.cut()];
        Boxes {
            count: Divisor::new(self.count_for_each_piece()),
            pieces: Divisor::new(self.pieces),
            piece_step: piece.step.times(piece.extent),
            size: size(piece.extent),
            last_size: size(self.whole - (self.pieces - 1) * piece.extent),
            outside: Axes::new(self.outside()),
        }
    }
}

/// A box laid out in shared memory, as runs that are contiguous in global memory.
#[derive(Clone, Debug)]
pub(super) struct Staging {
    /// The box's axes, kept then reduced, with their steps in shared memory.
    pub axes: Vec<Axis>,
    /// The axes that count runs.
    pub runs: Vec<RunAxis>,
    pub run_bytes: u64,
    /// How many axes lie within a run.
    pub run_axes: usize,
    pub shared_bytes: u64,
    /// The most that a copy may be aligned to.
    pub alignment: u64,
    /// Bytes of global memory from the first element to the end of the last.
    pub span: u64,
    /// A bit for each of `axes` that lies within a run.
    within_run: u64,
    /// The one of `axes` that is outermost in `runs`.
    outermost: Option<usize>,
}

impl Staging {
    /// Lays out `axes`, with at most `max_run_axes` of them within a run. `is_columnar` says that a
    /// warp reads along a run, so that the pitch of runs does not decide how it meets the banks.
    pub fn new(
        mut axes: Vec<Axis>,
        element_size: u64,
        max_run_axes: usize,
        is_columnar: bool,
    ) -> Self {
        let mut order: [usize; 2 * MAX_AXES] = std::array::from_fn(|index| index);
        let order = &mut order[..axes.len()];
        order.sort_by_key(|&index| memory_order(&axes[index]));
        let (mut run_bytes, mut used, mut span) = (element_size, element_size, element_size);
        let (mut runs, mut within_run, mut run_axes, mut outermost) = (Vec::new(), 0, 0, None);
        for &mut index in order {
            let Axis { extent, step } = &mut axes[index];
            if *extent == 1 || step.data == 0 {
                continue;
            }
            let stride = step.data as u64;
            span += (*extent - 1) * stride;
            // A gap of less than a sector is fetched anyway.
            if runs.is_empty() && run_axes < max_run_axes && stride < run_bytes + SECTOR {
                (within_run, run_axes) = (within_run | 1 << index, run_axes + 1);
                (run_bytes, used) = (span, span);
            } else {
                // Runs are copied in whole vectors, which must not overlap wherever the box starts.
                let least = used + VECTOR - 1;
                // A copy asks L2 for less if it keeps its place in a cache line. Runs that cannot
                // spare the padding, or that a warp reads across, are spread over the banks instead,
                // by an odd number of vectors.
                let alignment =
                    if is_columnar && run_bytes >= CACHE_LINE { CACHE_LINE } else { VECTOR };
                let mut pitch = least + stride.wrapping_sub(least) % alignment;
                if alignment == VECTOR && pitch.is_multiple_of(2 * VECTOR) {
                    pitch += VECTOR;
                }
                runs.push(RunAxis { extent: *extent, shared: pitch, global: stride });
                (step.data, outermost) = (pitch as i64, Some(index));
                used += (*extent - 1) * pitch;
            }
        }
        // Starting early idles a few threads, which a short run cannot spare.
        let alignment = if run_bytes >= CACHE_LINE { CACHE_LINE } else { SECTOR };
        let shared_bytes = (used + alignment - 1).next_multiple_of(CACHE_LINE);
        Self {
            axes,
            runs,
            run_bytes,
            run_axes,
            shared_bytes,
            alignment,
            span,
            within_run,
            outermost,
        }
    }

    pub fn run_count(&self) -> u64 {
        self.runs.iter().map(|axis| axis.extent).product()
    }

    /// A size with the runs and bytes that need copying when only `extent` of axis `index` is wanted.
    pub fn size(&self, index: usize, extent: u64, inner: u64, outer: u64) -> Size {
        let axis = self.axes[index];
        let runs = if self.outermost == Some(index) {
            self.run_count() / axis.extent * extent
        } else {
            self.run_count()
        };
        let spared = if self.within_run >> index & 1 == 1 {
            (axis.extent - extent) * axis.step.data as u64
        } else {
            0
        };
        Size {
            inner: inner as u32,
            outer: outer as u32,
            runs: runs as u32,
            run_bytes: (self.run_bytes - spared) as u32,
        }
    }
}
