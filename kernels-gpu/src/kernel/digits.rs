//! The digits of an exact sum, in shared memory while a thread reads its elements.
//!
//! Registers cannot be indexed, so there an element costs a few instructions for every digit; and local
//! memory is written through to L2. Each thread has a column of digits here, and if they do not all
//! fit, the warps take turns.

use crate::BLOCK;
use crate::fold::{Fold, Value};
use crate::options::Options;
use crate::simt::{Simt, WARP};

/// More would take cache from the fast path, which runs in the same launch.
const MAX_BYTES: u32 = 22 << 10;

/// Threads that have so many `digits` in shared memory at once.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
const fn columns(digits: u32) -> u32 {
    let mut columns = BLOCK;
    while columns > WARP && columns * digits * 8 > MAX_BYTES {
        columns /= 2;
    }
    columns
}

/// The shared memory that a fold with so many [`Fold::DIGITS`] needs.
pub const fn shared_bytes(digits: u32) -> u32 {
    columns(digits) * digits * 8
}

/// Calls `read` when it is this thread's turn, with what absorbs a batch into `state`.
///
/// # Safety
/// The block has [`shared_bytes`] of shared memory, whose contents may be lost. Every thread of the
/// block makes this call.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) unsafe fn in_turns<F: Fold, S: Simt>(
    simt: &S,
    state: &mut F::State,
    read: impl Fn(Column<F, S>),
) {
    let (columns, thread) = (const { columns(F::DIGITS) }, simt.thread_idx_x());
    for turn in 0..crate::math::opaque(BLOCK / columns) {
        simt.sync_threads();
        if thread / columns == turn {
            let start = thread % columns * 8;
            // SAFETY: the column is this thread's until the next barrier.
            unsafe {
                for digit in 0..crate::collective::steps::<F::State>(F::DIGITS as usize) {
                    simt.store_shared(start + digit as u32 * columns * 8, 0_u64);
                }
                read(Column { simt, state, start });
                F::bring_in(state, |digit| {
                    simt.load_shared::<u64>(start + digit * columns * 8) as i64
                });
            }
        }
    }
}

/// A thread's digits, and the rest of its state.
pub(super) struct Column<'a, F: Fold, S> {
    simt: &'a S,
    state: &'a mut F::State,
    start: u32,
}

impl<F: Fold, S: Simt> Column<'_, F, S> {
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn absorb(&mut self, batch: &mut [Value<F>], options: &Options) {
        let (simt, start) = (self.simt, self.start);
        F::absorb_outside(self.state, batch, options.typed(), |digit, amount| {
            let offset = start + digit * const { columns(F::DIGITS) * 8 };
            // SAFETY: a fold names only its own digits, and `in_turns` has lent their column.
            unsafe {
                let total = (simt.load_shared::<u64>(offset) as i64) + amount;
                simt.store_shared(offset, total as u64);
                total
            }
        });
    }
}
