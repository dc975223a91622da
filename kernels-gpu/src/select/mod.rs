//! Medians and quantiles, by exact selection. That is not a fold: no small state tells the median.
//!
//! Each element becomes a [`key`], an unsigned integer in the same order, so the kernels know only how
//! wide an element is. They find the keys at two ranks, and a [`Ranking`] makes a result of those.
//!
//! | kernel | an output's keys | are |
//! |---|---|---|
//! | [`network`] | fit in one thread's registers | sorted there |
//! | [`resident`] | fit in shared memory | narrowed down by a [`histogram`] of each digit |
//! | [`passes`] | are any number | likewise, but read again for each digit |

#![allow(clippy::needless_range_loop, reason = "an iterator can put an array in local memory")]

pub mod histogram;
mod interpolate;
pub mod key;
pub mod network;
pub mod passes;
mod ranking;
pub mod reader;
pub mod resident;

use bytemuck::{CheckedBitPattern, NoUninit};

pub use self::ranking::{Method, Place, Ranking};
use crate::index::Axes;
use crate::math::rarely;
use crate::simt::{Address, Simt};

/// The most quantiles that one launch finds.
pub const MAX_QUANTILES: usize = 16;

/// What the parameters of every kernel here start with.
#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Task {
    /// The element that every offset starts from.
    pub input: Address,
    /// The result: all the outputs of one quantile in C order, then those of the next.
    pub output: Address,
    /// The index in the result of the first element's output, for this launch's first quantile.
    pub first_output: i64,
    /// How keys are made, and what becomes of them.
    pub ranking: Ranking,
    /// How many quantiles: at least 1.
    pub quantiles: u64,
    /// Each of them, from 0 to 1.
    pub q: [f64; MAX_QUANTILES],
    /// Where each lies in an output with no NaN.
    pub places: [Place; MAX_QUANTILES],
    /// The kept axes.
    pub kept: Axes,
}

impl Task {
    /// The first element of output number `output`, or of the last if there are fewer.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn start_of(&self, output: u64) -> Address {
        self.input.wrapping_add_signed(self.kept.locate(output.min(self.kept.count - 1)).data)
    }

    /// Where quantile number `quantile` lies among so many `ranked` elements.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn place(&self, quantile: u32, ranked: u64) -> Place {
        let quantile = quantile as usize % MAX_QUANTILES;
        if ranked == self.ranking.count {
            return self.places[quantile];
        }
        rarely();
        self.ranking.place(self.q[quantile], ranked)
    }

    /// Writes the `bits` of one quantile of one output.
    ///
    /// # Safety
    /// Both exist, and no other thread touches that value.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn store<S: Simt>(&self, simt: &S, (output, quantile): (u64, u32), bits: u64) {
        let index = (self.first_output + self.kept.locate(output).index) as u64;
        let size = self.ranking.result.size() as u64;
        let address = self.output + (index + u64::from(quantile) * self.kept.count) * size;
        // SAFETY: the caller's contract; the result is aligned to its type.
        unsafe {
            if size & 4 != 0 {
                simt.store_global(address, bits as u32);
            } else if size & 8 != 0 {
                simt.store_global(address, bits);
            } else if size & 2 != 0 {
                simt.store_global(address, bits as u16);
            } else {
                simt.store_global(address, bits as u8);
            }
        }
    }
}
