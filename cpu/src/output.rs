//! The one place where states become results.

use std::marker::PhantomData;
use std::sync::{Mutex, PoisonError};

use bytemuck::Pod;
use warpfold_kernels::fold::{Count, Fold};
use warpfold_kernels::index::Offset;
use warpfold_kernels::options::Options;

use crate::table::Table;

/// The result's bytes, of which each thread writes its own outputs.
pub struct Output<'a> {
    start: *mut u8,
    len: usize,
    borrow: PhantomData<&'a mut [u8]>,
    /// Elements in each output.
    count: Count,
    /// The places of outputs whose rounding is in doubt.
    doubts: &'a Mutex<Vec<Offset>>,
    max_doubts: usize,
}

// SAFETY: by the contract of `emit`, no two threads write the same output.
unsafe impl Sync for Output<'_> {}

/// Where the outputs of a tile are: `data` leads from the task's input to an output's first
/// element, and `index` is its index in the result.
#[derive(Clone, Copy)]
pub struct Places<'a> {
    /// The tile's first output.
    pub origin: Offset,
    /// Each of its outputs, from the first.
    pub offsets: &'a Table,
    /// How many it has.
    pub len: usize,
    /// Whether they follow one another in the result.
    pub are_consecutive: bool,
}

impl Places<'_> {
    /// Where output number `index` is.
    #[inline(always)]
    pub fn get(&self, index: usize) -> Offset {
        self.origin + self.offsets.get(index)
    }
}

/// The right to write the outputs of one set of lanes.
pub struct Sink<'a> {
    output: &'a Output<'a>,
    places: &'a Places<'a>,
    /// The first lane's output, among `places`.
    first: usize,
}

impl Sink<'_> {
    /// Writes finished results, of a type with the size of all an output's fields. Gives true.
    #[inline(always)]
    pub fn put<T: Pod, const N: usize>(self, results: [T; N]) -> bool {
        let Self { output, places, first } = self;
        // SAFETY: the contract of `Output::sink`.
        unsafe {
            if places.are_consecutive && first + N <= places.len {
                output.write_row(places.origin.index as usize + first, results);
            } else {
                output.scatter(&{ results }, places, first);
            }
        }
        true
    }
}

impl<'a> Output<'a> {
    /// Borrows `bytes` for writing, and `doubts` for up to `max_doubts` outputs to recompute.
    pub fn new(
        bytes: &'a mut [u8],
        count: Count,
        doubts: &'a Mutex<Vec<Offset>>,
        max_doubts: usize,
    ) -> Self {
        Self {
            start: bytes.as_mut_ptr(),
            len: bytes.len(),
            borrow: PhantomData,
            count,
            doubts,
            max_doubts,
        }
    }

    /// Finishes `states` into `places`, from number `first` on.
    ///
    /// # Safety
    /// No other thread may write these outputs.
    #[inline(always)]
    pub unsafe fn emit<F: Fold>(
        &self,
        states: &[F::State],
        places: &Places,
        first: usize,
        options: &Options<F::Params>,
    ) {
        // Copies that the writes cannot alias stay in registers.
        let (options, this) = (*options, Self { ..*self });
        let (fields, mut doubts) = (if F::HAS_FIELDS { options.fields } else { 1 }, Vec::new());
        for (index, state) in (first..places.len).zip(states) {
            let place = places.get(index);
            if options.keeps_state.is_on() {
                // SAFETY: the caller's contract.
                unsafe { this.write(place.index as usize, *state) };
                continue;
            }
            for field in 0..fields {
                let index = place.index as usize * fields as usize + field as usize;
                match F::finish(state, field, this.count, &options) {
                    // SAFETY: the caller's contract.
                    Some(bits) => unsafe { this.store(index, bits, options.result_size) },
                    None => {
                        doubts.push(place);
                        break;
                    }
                }
            }
        }
        if !doubts.is_empty() {
            let mut all = self.doubts.lock().unwrap_or_else(PoisonError::into_inner);
            let room = self.max_doubts - all.len();
            all.extend(doubts.into_iter().take(room));
        }
    }

    /// A way to write results that are finished already into `places`, from number `first` on.
    ///
    /// # Safety
    /// As [`emit`](Self::emit).
    #[inline(always)]
    pub unsafe fn sink(&'a self, places: &'a Places<'a>, first: usize) -> Sink<'a> {
        Sink { output: self, places, first }
    }

    /// # Safety
    /// As [`emit`](Self::emit).
    #[inline(never)]
    unsafe fn scatter<T: Pod>(&self, results: &[T], places: &Places, first: usize) {
        for (index, &result) in (first..places.len).zip(results) {
            // SAFETY: the caller's contract.
            unsafe { self.write(places.get(index).index as usize, result) };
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
