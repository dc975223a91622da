//! The one place where states become results.

use std::marker::PhantomData;
use std::sync::{Mutex, PoisonError};

use warpfold_kernels::fold::Fold;
use warpfold_kernels::index::Offset;
use warpfold_kernels::options::Options;

/// With more outputs in doubt than this, all are redone.
pub const MAX_LISTED_DOUBTS: usize = 1 << 16;

/// The result's bytes, of which each thread writes its own outputs.
pub struct Output<'a> {
    start: *mut u8,
    len: usize,
    borrow: PhantomData<&'a mut [u8]>,
    /// The places of outputs whose rounding is in doubt, up to one more than is worth listing.
    doubts: &'a Mutex<Vec<Offset>>,
}

// SAFETY: by the contract of `emit`, no two threads write the same output.
unsafe impl Sync for Output<'_> {}

/// Where the outputs of a tile are: `data` leads from the task's input to an output's first
/// element, and `tag` is its index in the result.
#[derive(Clone, Copy)]
pub struct Places<'a> {
    /// The first output.
    pub origin: Offset,
    /// Each output, from the first.
    pub offsets: &'a [Offset],
}

impl<'a> Output<'a> {
    /// Borrows `bytes` for writing, and `doubts` for the outputs that must be redone.
    pub fn new(bytes: &'a mut [u8], doubts: &'a Mutex<Vec<Offset>>) -> Self {
        Self { start: bytes.as_mut_ptr(), len: bytes.len(), borrow: PhantomData, doubts }
    }

    /// Finishes `states` into `places`.
    ///
    /// # Safety
    /// No other thread may write these outputs.
    #[inline(always)]
    pub unsafe fn emit<F: Fold>(&self, states: &[F::State], places: Places, options: &Options) {
        // Copies that the writes cannot alias stay in registers.
        let (options, this) = (*options, Self { ..*self });
        let (fields, mut doubts) = (if F::HAS_FIELDS { options.fields } else { 1 }, Vec::new());
        for (state, &offset) in states.iter().zip(places.offsets) {
            let place = places.origin + offset;
            if !F::MAY_DOUBT && options.keeps_state != 0 {
                // SAFETY: the caller's contract.
                unsafe { this.write(place.tag as usize, *state) };
                continue;
            }
            for field in 0..fields {
                let index = place.tag as usize * fields as usize + field as usize;
                match F::finish(state, field, &options) {
                    // SAFETY: the caller's contract.
                    Some(bits) => unsafe { this.store(index, bits, options.result_size) },
                    None => doubts.push(place),
                }
            }
        }
        if !doubts.is_empty() {
            let mut all = self.doubts.lock().unwrap_or_else(PoisonError::into_inner);
            let room = (MAX_LISTED_DOUBTS + 1) - all.len();
            all.extend(doubts.into_iter().take(room));
        }
    }

    /// Writes the low `size` bytes of `bits` as value number `index`.
    ///
    /// # Safety
    /// No other thread may write that value.
    #[inline(always)]
    unsafe fn store(&self, index: usize, bits: u64, size: u32) {
        // SAFETY: the caller's contract.
        unsafe {
            match size {
                4 => self.write(index, bits as u32),
                8 => self.write(index, bits),
                2 => self.write(index, bits as u16),
                _ => self.write(index, bits as u8),
            }
        }
    }

    /// # Safety
    /// As [`store`](Self::store).
    #[inline(always)]
    unsafe fn write<T>(&self, index: usize, value: T) {
        assert!(index < self.len / size_of::<T>(), "the output is too short");
        // SAFETY: the index is in bounds, and the caller's contract rules out a race.
        unsafe { self.start.cast::<T>().add(index).write_unaligned(value) }
    }
}
