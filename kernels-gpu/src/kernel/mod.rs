//! The ways to walk memory. A kernel knows nothing of ops: it feeds tiles to any fold.
//!
//! | kernel | reads | suits |
//! |---|---|---|
//! | [`rows`] | 16 bytes at a time, into registers | long or aligned runs of one output's elements |
//! | [`tiles`] | 16 bytes at a time, into shared memory | short rows, columns, and any mix of the two |
//! | [`strided`] | one element at a time | any strides, and small inputs |
//!
//! The blocks of a grid count through the ways of a [`Split`], then through tiles of outputs.

pub mod rows;
pub mod strided;
pub mod tiles;
pub mod walk;

use bytemuck::{CheckedBitPattern, NoUninit};

use crate::collective::{Seat, Split, Team, merge_grid};
use crate::fold::Fold;
use crate::options::Options;
use crate::simt::{Address, Simt};

/// What every kernel's parameters start with.
#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Job {
    /// The element with the lowest address. No stride is negative.
    pub input: Address,
    /// The result, in C order.
    pub output: Address,
    /// The index of the output that the first element belongs to.
    pub first_output: i64,
    /// The rank of the first element.
    pub first_rank: i64,
    /// For the fold.
    pub options: Options,
    /// How threads share outputs.
    pub team: Team,
    /// How blocks share outputs.
    pub split: Split,
}

impl Job {
    /// Merges the states of each slot and writes the results. `output` is the index of this
    /// thread's, if it has one. Every thread of the block must call this.
    ///
    /// # Safety
    /// As [`merge_grid`], and `output` is inside the result.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn conclude<F: Fold, S: Simt>(
        &self,
        simt: &S,
        seat: Seat,
        block: (u32, u32),
        state: F::State,
        output: Option<i64>,
    ) {
        // SAFETY: the caller's contract.
        let merged =
            unsafe { merge_grid::<F, S>(simt, &self.team, &self.split, seat, block, state) };
        if let (Some(state), Some(output), 0) = (merged, output, seat.member) {
            // SAFETY: only member 0 of one block gets here for this output.
            unsafe { self.store(simt, output, F::finish(&state, &self.options)) };
        }
    }

    /// Writes the low bytes of `bits` as value `index` of the result.
    ///
    /// # Safety
    /// `index` is inside the result, and no other thread touches that value.
    #[inline(always)]
    unsafe fn store<S: Simt>(&self, simt: &S, index: i64, bits: u64) {
        let size = self.options.result_size;
        let address = self.output + index as u64 * u64::from(size);
        // SAFETY: the caller's contract; the result is aligned to its type.
        unsafe {
            match size {
                4 => simt.store_global(address, bits as u32),
                8 => simt.store_global(address, bits),
                2 => simt.store_global(address, bits as u16),
                _ => simt.store_global(address, bits as u8),
            }
        }
    }
}
