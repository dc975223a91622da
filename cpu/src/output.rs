//! The one place where states become results.

use std::marker::PhantomData;
use std::sync::{Mutex, PoisonError};

use warpfold_kernels::dtype::DType;
use warpfold_kernels::fold::{Count, Fold};
use warpfold_kernels::index::Offset;
use warpfold_kernels::number::Number;
use warpfold_kernels::options::Options;

use crate::lanes::{LANES, each};

/// With more outputs in doubt than this, all are recomputed.
pub const MAX_LISTED_DOUBTS: usize = 1 << 16;

/// The result's bytes, of which each thread writes its own outputs.
pub struct Output<'a> {
    start: *mut u8,
    len: usize,
    borrow: PhantomData<&'a mut [u8]>,
    /// Elements in each output.
    count: Count,
    /// The places of outputs whose rounding is in doubt, up to one more than is worth listing.
    doubts: &'a Mutex<Vec<Offset>>,
}

// SAFETY: by the contract of `emit`, no two threads write the same output.
unsafe impl Sync for Output<'_> {}

/// Where the outputs of a tile are: `data` leads from the task's input to an output's first
/// element, and `index` is its index in the result.
#[derive(Clone, Copy)]
pub struct Places<'a> {
    /// The first output.
    pub origin: Offset,
    /// Each output, from the first.
    pub offsets: &'a [Offset],
    /// Whether they follow one another in the result.
    pub are_consecutive: bool,
}

impl<'a> Output<'a> {
    /// Borrows `bytes` for writing, and `doubts` for the outputs that must be recomputed.
    pub fn new(bytes: &'a mut [u8], count: Count, doubts: &'a Mutex<Vec<Offset>>) -> Self {
        Self { start: bytes.as_mut_ptr(), len: bytes.len(), borrow: PhantomData, count, doubts }
    }

    /// Finishes `states` into `places`.
    ///
    /// # Safety
    /// No other thread may write these outputs.
    #[inline(always)]
    pub unsafe fn emit<F: Fold>(
        &self,
        states: &[F::State],
        places: Places,
        options: &Options<F::Params>,
    ) {
        // Copies that the writes cannot alias stay in registers.
        let (options, this) = (*options, Self { ..*self });
        let (fields, mut doubts) = (if F::HAS_FIELDS { options.fields } else { 1 }, Vec::new());
        for (state, &offset) in states.iter().zip(places.offsets) {
            let place = places.origin + offset;
            if !F::MAY_DOUBT && options.keeps_state.is_on() {
                // SAFETY: the caller's contract.
                unsafe { this.write(place.index as usize, *state) };
                continue;
            }
            for field in 0..fields {
                let index = place.index as usize * fields as usize + field as usize;
                match F::finish(state, field, this.count, &options) {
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

    /// Writes results that are finished already: integers, or floats of the result's type.
    ///
    /// # Safety
    /// As [`emit`](Self::emit).
    #[inline(always)]
    pub unsafe fn store_all<V: Number>(&self, results: &[V; LANES], places: Places, result: DType) {
        let size = result.size() as u32;
        let index = |offset: &Offset| (places.origin.index + offset.index) as usize;
        // Whatever bytes the input holds, a result of bools must be valid.
        let ceiling = if result == DType::Bool { 1 } else { u8::MAX };
        let byte = |value: V| (value.encode(result) as u8).min(ceiling);
        let (first, bits) = (index(&places.offsets[0]), |value: V| value.encode(result));
        // SAFETY: the caller's contract.
        unsafe {
            if !places.are_consecutive || places.offsets.len() < LANES {
                for (&value, offset) in results.iter().zip(places.offsets) {
                    self.store(
                        index(offset),
                        if size == 1 { byte(value).into() } else { bits(value) },
                        size,
                    );
                }
            } else if V::NAN.is_some() || size as usize == size_of::<V>() {
                self.write_row(first, *results);
            } else {
                match size {
                    1 => self.write_row(first, each(|lane| byte(results[lane]))),
                    2 => self.write_row(first, each(|lane| bits(results[lane]) as u16)),
                    4 => self.write_row(first, each(|lane| bits(results[lane]) as u32)),
                    _ => self.write_row(first, each(|lane| bits(results[lane]))),
                }
            }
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
        // SAFETY: the caller's contract.
        unsafe { self.write_row(index, [value]) }
    }

    /// Writes `values` from number `first` on.
    ///
    /// # Safety
    /// No other thread may write those values.
    #[inline(always)]
    unsafe fn write_row<T, const LEN: usize>(&self, first: usize, values: [T; LEN]) {
        assert!(first.saturating_add(LEN) <= self.len / size_of::<T>(), "the output is too short");
        // SAFETY: the values are in bounds, and the caller's contract rules out a race.
        unsafe { self.start.cast::<T>().add(first).cast::<[T; LEN]>().write_unaligned(values) }
    }
}
