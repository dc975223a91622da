//! The kernels that reduce groups of rows, where a row is one coordinate of the reduced axis and a
//! column is one coordinate of all the others.
//!
//! | kernel | job |
//! |---|---|
//! | [`segments`] | reduces runs of rows of any lengths, for any fold |
//! | [`search`] | finds the segments that each warp of that kernel takes |
//! | [`sort`] | turns ids into segments of a list of rows |
//! | [`carry`] | joins slabs of rows that were sorted apart |
//! | [`table`] | reduces by ids with no sort, for the folds whose state atomics can build |

pub mod carry;
pub mod search;
pub mod segments;
pub mod sort;
pub mod table;

use core::ops::Range;

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};

use super::Job;
use super::vacancy::Vacancy;
use crate::fold::Fold;
use crate::index::{Axes, Offset};
use crate::math::{opaque, rarely};
use crate::options::Options;
use crate::simt::{Address, Simt};

/// A vector of integers of any type: ids or offsets.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Integers {
    /// That of the first.
    pub address: Address,
    /// Bytes from one to the next.
    pub stride: i64,
    /// The greatest value of their type. Greater bits stand for a negative number.
    pub greatest: u64,
    /// Bytes in each.
    pub size: u64,
}

impl Integers {
    /// What `convert` makes of the bits of those at `indices`.
    ///
    /// # Safety
    /// They exist, and nothing writes them during the launch.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn read<S: Simt, T, const N: usize>(
        &self,
        simt: &S,
        indices: [u64; N],
        convert: impl Fn(u64) -> T,
    ) -> [T; N] {
        let addresses =
            indices.map(|index| self.address.wrapping_add(index.wrapping_mul(self.stride as u64)));
        // SAFETY: the caller's contract.
        unsafe {
            if self.size & 4 != 0 {
                addresses.map(|address| simt.load_input::<u32>(address).into()).map(convert)
            } else if self.size & 8 != 0 {
                addresses.map(|address| simt.load_input::<u64>(address)).map(convert)
            } else if self.size & 2 != 0 {
                addresses.map(|address| simt.load_input::<u16>(address).into()).map(convert)
            } else {
                addresses.map(|address| simt.load_input::<u8>(address).into()).map(convert)
            }
        }
    }

    /// The offset at `index` and the one `gap` after it, clamped to an axis of so many `rows`. They
    /// never fall.
    ///
    /// # Safety
    /// As [`read`](Self::read).
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn range<S: Simt>(&self, simt: &S, index: u32, gap: u32, rows: u64) -> Range<u64> {
        let indices = [index.into(), u64::from(index) + u64::from(gap)];
        // SAFETY: the caller's contract.
        let [start, end] = unsafe { self.read(simt, indices, |bits| bits) };
        if (start <= end) & (end <= rows.min(self.greatest)) {
            return start..end;
        }
        rarely();
        let clamp = |bits: u64| if bits > self.greatest { 0 } else { bits.min(rows) };
        clamp(start)..clamp(end).max(clamp(start))
    }

    /// The groups of the rows `indices`, or `groups` for a row that is in none.
    ///
    /// # Safety
    /// As [`read`](Self::read).
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn groups<S: Simt, const N: usize>(
        &self,
        simt: &S,
        indices: [u64; N],
        groups: u32,
    ) -> [u32; N] {
        let end = opaque(u64::from(groups).min(self.greatest.saturating_add(1)) as u32);
        // SAFETY: the caller's contract.
        unsafe {
            self.read(simt, indices, |bits| if bits < end.into() { bits as u32 } else { groups })
        }
    }
}

/// The rows and columns of the input, and where each group's results go.
#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Sheet {
    /// Its input is row 0 of the first column, and its count is that of the whole axis.
    pub job: Job,
    /// The ids or the offsets.
    pub index: Integers,
    /// How many rows.
    pub rows: u64,
    /// From one row to the next.
    pub row_step: Offset,
    /// Outputs from one group to the next.
    pub group_step: i64,
    /// What an empty group gives.
    pub vacancy: Vacancy,
    /// How many groups: under `u32::MAX`.
    pub groups: u32,
    /// Zero.
    pub padding: u32,
    /// The kept axes.
    pub columns: Axes,
}

impl Sheet {
    /// The memory that the launches of a plan share.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn scratch(&self) -> Address {
        self.job.split.partials
    }

    /// Writes the result of a `group` of so many `rows`, unless it is in doubt. `first` is the output
    /// of the first group in its column, and `options` equals the job's.
    ///
    /// # Safety
    /// As [`Job::emit`].
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn emit<F: Fold, S: Simt>(
        &self,
        simt: &S,
        (group, first): (u32, i64),
        rows: u64,
        state: &F::State,
        options: &Options,
    ) -> bool {
        let output = first + self.group_step * i64::from(group);
        // SAFETY: the caller's contract.
        unsafe { self.vacancy.emit::<F, S>(simt, &self.job, (output, rows), state, options) }
    }
}

/// This thread's index in the grid.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn thread_in_grid<S: Simt>(simt: &S) -> u64 {
    u64::from(simt.block_idx_x()) * u64::from(crate::BLOCK) + u64::from(simt.thread_idx_x())
}

/// The `value` of lane `lane`. Every lane must call this.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn of_lane<S: Simt>(simt: &S, value: u32, lane: u32) -> u32 {
    simt.shuffle_xor(crate::simt::FULL_MASK, value, simt.lane_id() ^ lane)
}

/// How many of `0..len` are `below`, if those come first. Whatever it says of each, the answer never
/// falls when more are below.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) fn partition_point(len: u32, below: impl Fn(u32) -> bool) -> u32 {
    let (mut start, mut end) = (0, len);
    while start < end {
        let middle = start + (end - start) / 2;
        (start, end) = if below(middle) { (middle + 1, end) } else { (start, middle) };
    }
    start
}
