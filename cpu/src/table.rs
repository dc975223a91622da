//! The offsets of the coordinates along some axes.

use std::ops::Range;

use warpfold_kernels::index::{Axis, Offset};

/// Coordinates in all.
pub fn count(axes: &[Axis]) -> u64 {
    axes.iter().map(|axis| axis.extent).product()
}

/// The offset of coordinate number `index`.
pub fn locate(axes: &[Axis], mut index: u64) -> Offset {
    axes.iter().fold(Offset::default(), |offset, axis| {
        let coordinate = index % axis.extent;
        index /= axis.extent;
        offset + axis.step.times(coordinate)
    })
}

/// Appends the offsets of the coordinates in `range`.
pub fn list(axes: &[Axis], origin: Offset, mut range: Range<u64>, offsets: &mut Vec<Offset>) {
    let inner = axes.first().unwrap_or(&Axis::UNIT);
    while !range.is_empty() {
        let first = origin + locate(axes, range.start);
        let len = (inner.extent - range.start % inner.extent).min(range.end - range.start);
        offsets.extend((0..len).map(|index| first + inner.step.times(index)));
        range.start += len;
    }
}

/// The offset of every coordinate. Those that take even steps are not listed, so that a wide table
/// costs nothing to make.
pub struct Table {
    /// Coordinates in all.
    pub len: usize,
    step: Offset,
    listed: Vec<Offset>,
}

impl Table {
    /// The table of no axes, which has one coordinate.
    pub fn new() -> Self {
        Self { len: 1, step: Offset::default(), listed: Vec::new() }
    }

    /// Adds an axis outside the others.
    pub fn extend(&mut self, extent: u64, step: Offset) {
        if self.len == 1 {
            self.step = step;
        } else if extent > 1
            && (!self.listed.is_empty() || step != self.step.times(self.len as u64))
        {
            let mut listed = Vec::with_capacity(self.len * extent as usize);
            for outer in 0..extent {
                listed.extend((0..self.len).map(|inner| self.get(inner) + step.times(outer)));
            }
            self.listed = listed;
        }
        self.len *= extent as usize;
    }

    /// Becomes the table of `inner` at each of `outer`.
    pub fn cross(&mut self, outer: impl Iterator<Item = Offset>, inner: &[Offset]) {
        self.listed.clear();
        match inner {
            &[only] => self.listed.extend(outer.map(|outer| outer + only)),
            _ => outer.for_each(|outer| self.listed.extend(inner.iter().map(|&at| outer + at))),
        }
        self.len = self.listed.len();
    }

    /// The offset of coordinate number `index`.
    #[inline(always)]
    pub fn get(&self, index: usize) -> Offset {
        self.listed.get(index).copied().unwrap_or(self.step.times(index as u64))
    }

    /// Whether one `part` of the offsets goes up by `step` from each to the next.
    pub fn steps_by(&self, step: i64, part: fn(Offset) -> i64) -> bool {
        let telling = self.listed.len().max(self.len.min(2));
        (0..telling).all(|index| part(self.get(index)) == index as i64 * step)
    }
}
