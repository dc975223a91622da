//! Copying elements that lie apart into rows, which also transposes short reductions.

use crate::isa::{Isa, LINE, prefetch};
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
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub unsafe fn gather(self, size: usize, to: *mut u8, isa: Isa) {
        #[cfg(target_arch = "x86_64")]
        if isa.has_avx2()
            && size >= 4
            && self.offsets.len() >= GROUP
            && self.rows_are_neighbours(size)
        {
            // SAFETY: the caller's contract, and the tests above.
            return unsafe {
                if size == 4 { self.transpose_words(to) } else { self.transpose_doubles(to) }
            };
        }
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

    /// Whether each lane's elements are a whole group, side by side.
    #[cfg(target_arch = "x86_64")]
    fn rows_are_neighbours(&self, size: usize) -> bool {
        (0..GROUP)
            .all(|index| self.rows.get(index) == Some(&self.rows[0].wrapping_add(index * size)))
    }

    /// Transposes squares of eight lanes by eight rows, in registers.
    ///
    /// # Safety
    /// As [`gather`](Self::gather), for eight or more lanes of neighbouring 4-byte elements.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    unsafe fn transpose_words(self, to: *mut u8) {
        use std::arch::x86_64::*;
        let last = self.offsets.len() - GROUP;
        for first in (0..last).step_by(GROUP).chain([last]) {
            let offsets = &self.offsets[first..][..GROUP];
            offsets
                .iter()
                .for_each(|&offset| prefetch(self.ahead.wrapping_offset(offset as isize), 1));
            for row in [0, 4] {
                // SAFETY: the caller's contract.
                unsafe {
                    let quad = |lane: usize| self.rows[row].offset(offsets[lane] as isize).cast();
                    let pair = |lane: usize| _mm256_loadu2_m128i(quad(lane + 4), quad(lane));
                    let (a, b, c, d) = (pair(0), pair(1), pair(2), pair(3));
                    let low = (_mm256_unpacklo_epi32(a, b), _mm256_unpacklo_epi32(c, d));
                    let high = (_mm256_unpackhi_epi32(a, b), _mm256_unpackhi_epi32(c, d));
                    let place = |row: usize| to.add(row * PANEL_PITCH + first * 4).cast();
                    for (row, (left, right)) in [(row, low), (row + 2, high)] {
                        _mm256_storeu_si256(place(row), _mm256_unpacklo_epi64(left, right));
                        _mm256_storeu_si256(place(row + 1), _mm256_unpackhi_epi64(left, right));
                    }
                }
            }
        }
    }

    /// As [`transpose_words`](Self::transpose_words), with four lanes at a time.
    ///
    /// # Safety
    /// As that, for 8-byte elements.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    unsafe fn transpose_doubles(self, to: *mut u8) {
        use std::arch::x86_64::*;
        let last = self.offsets.len() - 4;
        for first in (0..last).step_by(4).chain([last]) {
            let offsets = &self.offsets[first..][..4];
            offsets
                .iter()
                .for_each(|&offset| prefetch(self.ahead.wrapping_offset(offset as isize), 1));
            for row in [0, 2, 4, 6] {
                // SAFETY: the caller's contract.
                unsafe {
                    let two = |lane: usize| self.rows[row].offset(offsets[lane] as isize).cast();
                    let pair = |lane: usize| _mm256_loadu2_m128i(two(lane + 2), two(lane));
                    let place = |row: usize| to.add(row * PANEL_PITCH + first * 8).cast();
                    _mm256_storeu_si256(place(row), _mm256_unpacklo_epi64(pair(0), pair(1)));
                    _mm256_storeu_si256(place(row + 1), _mm256_unpackhi_epi64(pair(0), pair(1)));
                }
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
