//! A box of a strided tensor, as runs of adjacent bytes.

use std::ops::Range;

use super::Source;
use super::tiling::Chunk;
use crate::Layout;

/// Where the bytes of a packed copy of a box lie in the buffer that it comes from.
#[derive(Debug)]
pub(crate) struct Runs {
    start: usize,
    run: usize,
    /// The extent and byte stride of each axis that counts runs, fastest first.
    axes: Vec<(usize, isize)>,
}

impl Runs {
    /// The runs of `chunk` when it is packed with the axes of `order` fastest first.
    pub(super) fn new(layout: &Layout, size: usize, chunk: &Chunk, order: &[usize]) -> Self {
        let strides = layout.strides();
        let first: isize = order.iter().map(|&a| chunk.origin[a] as isize * strides[a]).sum();
        let start = layout.offset().wrapping_add_signed(first) * size;
        let mut runs = Self { start, run: size, axes: Vec::new() };
        for &axis in order.iter().filter(|&&axis| chunk.shape[axis] != 1) {
            let (extent, stride) = (chunk.shape[axis], strides[axis].wrapping_mul(size as isize));
            if runs.axes.is_empty() && stride == runs.run as isize {
                runs.run *= extent;
            } else {
                runs.axes.push((extent, stride));
            }
        }
        runs
    }

    /// Bytes in the packed copy.
    pub fn len(&self) -> usize {
        self.axes.iter().fold(self.run, |bytes, (extent, _)| bytes * extent)
    }

    /// The bytes in the buffer, if they are one run.
    pub fn adjacent(&self) -> Option<Range<usize>> {
        self.axes.is_empty().then(|| self.start..self.start + self.run)
    }

    /// Cuts a range of the packed copy at the ends of runs, and gives each part's buffer offset.
    pub fn parts(&self, mut packed: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
        std::iter::from_fn(move || {
            if packed.is_empty() {
                return None;
            }
            let (mut index, within) = (packed.start / self.run, packed.start % self.run);
            let mut offset = self.start + within;
            for &(extent, stride) in &self.axes {
                offset = offset.wrapping_add_signed((index % extent) as isize * stride);
                index /= extent;
            }
            let part = packed.start..packed.end.min(packed.start + self.run - within);
            packed.start = part.end;
            Some((offset, part))
        })
    }

    /// Fills `out` with the packed copy's bytes from `from` on.
    pub fn read<S: Source + ?Sized>(
        &self,
        source: &S,
        from: usize,
        out: &mut [u8],
    ) -> Result<(), S::Error> {
        self.parts(from..from + out.len()).try_for_each(|(offset, part)| {
            source.read(offset, &mut out[part.start - from..part.end - from])
        })
    }
}
