//! The one place where states become results.

use std::marker::PhantomData;
use std::sync::{Mutex, PoisonError};

use bytemuck::Pod;
use warpfold_kernels::fold::{Count, Fold};
use warpfold_kernels::index::Offset;
use warpfold_kernels::options::Options;

use crate::table::Table;

/// The result's bytes, of which each thread writes its own outputs.
#[derive(Clone, Copy)]
pub struct Results<'a> {
    start: *mut u8,
    len: usize,
    borrow: PhantomData<&'a mut [u8]>,
}

// SAFETY: by the contract of each method, no two threads write the same output.
unsafe impl Sync for Results<'_> {}

/// Where the outputs of one task go.
pub struct Output<'a> {
    results: Results<'a>,
    /// Elements in each output.
    count: Count,
    /// The places of outputs whose rounding is in doubt.
    doubts: &'a Mutex<Vec<Offset>>,
    max_doubts: usize,
}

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
                output.results.write_row(places.origin.index as usize + first, results);
            } else {
                output.scatter(&{ results }, places, first);
            }
        }
        true
    }
}

impl<'a> Output<'a> {
    /// Borrows `doubts` for up to `max_doubts` outputs to recompute.
    pub fn new(
        results: Results<'a>,
        count: Count,
        doubts: &'a Mutex<Vec<Offset>>,
        max_doubts: usize,
    ) -> Self {
        Self { results, count, doubts, max_doubts }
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
        let (options, results, count) = (*options, self.results, self.count);
        let mut doubts = Vec::new();
        for (index, state) in (first..places.len).zip(states) {
            let place = places.get(index);
            // SAFETY: the caller's contract.
            if !unsafe { results.emit::<F>(place.index, state, count, None, &options) } {
                doubts.push(place);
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
            unsafe { self.results.write(places.get(index).index as usize, result) };
        }
    }
}

impl<'a> Results<'a> {
    /// Borrows `bytes` for writing.
    pub fn new(bytes: &'a mut [u8]) -> Self {
        Self { start: bytes.as_mut_ptr(), len: bytes.len(), borrow: PhantomData }
    }

    /// Writes output number `output`, unless it is in doubt. A `fill` has the bits that replace its
    /// first field, and its others.
    ///
    /// # Safety
    /// No other thread may write that output.
    #[inline(always)]
    pub unsafe fn emit<F: Fold>(
        &self,
        output: i64,
        state: &F::State,
        count: Count,
        fill: Option<[u64; 2]>,
        options: &Options<F::Params>,
    ) -> bool {
        if options.keeps_state.is_on() {
            // SAFETY: the caller's contract.
            unsafe { self.write(output as usize, *state) };
            return true;
        }
        let fields = if F::HAS_FIELDS { options.fields } else { 1 };
        for field in 0..fields {
            let bits = match fill {
                Some(fill) => Some(fill[usize::from(field != 0)]),
                None => F::finish(state, field, count, options),
            };
            let Some(bits) = bits else { return false };
            let index = output as usize * fields as usize + field as usize;
            // SAFETY: the caller's contract.
            unsafe { self.store(index, bits, options.result_size) };
        }
        true
    }

    /// Writes the low `size` bytes of `bits` as value number `index`.
    ///
    /// # Safety
    /// No other thread may write that value.
    #[inline(always)]
    pub unsafe fn store(&self, index: usize, bits: u64, size: u32) {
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
