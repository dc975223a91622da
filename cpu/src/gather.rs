//! Copying elements that lie apart into rows, which also transposes short reductions.

use crate::isa::{LINE, prefetch};
use crate::lanes::GROUP;

/// Bytes in a row of a panel in scratch memory. A group of them fills half of a small L1 cache.
pub const PANEL_ROW: usize = 2048;
/// A line more, so that the rows fall in different cache sets.
pub const PANEL_PITCH: usize = PANEL_ROW + LINE;

/// The elements at `offsets` from each of `rows`.
#[derive(Clone, Copy)]
pub struct Scattered<'a> {
    /// From 1 to [`GROUP`] rows.
    pub rows: &'a [*const u8],
    /// In bytes.
    pub offsets: &'a [i64],
    /// A row that is worth prefetching.
    pub ahead: *const u8,
}

impl Scattered<'_> {
    /// Copies elements of `size` bytes to rows that start at `to`, [`PANEL_PITCH`] apart.
    ///
    /// # Safety
    /// The elements must be readable, and those rows aligned and writable.
    pub unsafe fn gather(self, size: usize, to: *mut u8) {
        // SAFETY: the caller's contract.
        unsafe {
            match size {
                1 => self.gather_as::<u8>(to),
                2 => self.gather_as::<u16>(to),
                4 => self.gather_as::<u32>(to),
                _ => self.gather_as::<u64>(to),
            }
        }
    }

    /// # Safety
    /// As [`gather`](Self::gather).
    unsafe fn gather_as<T>(self, to: *mut u8) {
        // SAFETY: the caller's contract.
        unsafe {
            match self.rows.len() {
                1 => self.copy::<T, 1>(to),
                2 => self.copy::<T, 2>(to),
                3 => self.copy::<T, 3>(to),
                4 => self.copy::<T, 4>(to),
                5 => self.copy::<T, 5>(to),
                6 => self.copy::<T, 6>(to),
                7 => self.copy::<T, 7>(to),
                _ => self.copy::<T, GROUP>(to),
            }
        }
    }

    /// # Safety
    /// As [`gather`](Self::gather).
    unsafe fn copy<T, const ROWS: usize>(self, to: *mut u8) {
        let rows: [_; ROWS] = self.rows.try_into().expect("at most a group of rows");
        for (lane, &offset) in self.offsets.iter().enumerate() {
            prefetch(self.ahead.wrapping_offset(offset as isize), 1);
            for (index, row) in rows.iter().enumerate() {
                // SAFETY: the caller's contract.
                unsafe {
                    let element = row.offset(offset as isize).cast::<T>().read_unaligned();
                    to.add(index * PANEL_PITCH).cast::<T>().add(lane).write(element);
                }
            }
        }
    }
}
