//! The kernel that `docs/lab.md` walks through, under "Adding a kernel".

use super::{Params, grid_index};
use crate::simt::{FULL_MASK, Simt};

/// Adds the number of odd words in the input to the first word of the output.
///
/// # Safety
/// The input is readable, the output holds a word, and the grid has a thread for each input word.
#[inline(always)]
pub unsafe fn count_odd(simt: &impl Simt, params: &Params) {
    let index = grid_index(simt);
    // SAFETY: the word is inside the input. Spare threads do not return: the shuffles name them.
    let mut odd = if index < params.words { unsafe { params.load(simt, index) & 1 } } else { 0 };
    for distance in [16, 8, 4, 2, 1] {
        odd += simt.shuffle_xor(FULL_MASK, odd, distance);
    }
    if simt.lane_id() == 0 {
        // SAFETY: only atomics touch the output.
        unsafe { simt.atomic_add(params.output, odd) };
    }
}
