//! A fold of pairs, as it is written. Its long batches become vector instructions.

use std::mem::MaybeUninit;

use bytemuck::{bytes_of, pod_read_unaligned};
use warpfold_kernels::algebra::Algebra;
use warpfold_kernels::dtype::DType;
use warpfold_kernels::element::MAX_BATCH;
use warpfold_kernels::fold::{Fold, Positions, Value};
use warpfold_kernels::number::Number;
use warpfold_kernels::options::Options;
use warpfold_kernels::state::pairs::MAX_PAIRS;

use super::Taker;
use crate::isa::{Isa, prefetch};
use crate::widen::Widening;

/// Takes so many pairs into a state.
type Absorb = unsafe fn(&mut [u8], [*const u8; 2], usize, Positions, (&Options, Isa));

/// All that a walker needs of a binary fold.
#[derive(Clone, Copy, Debug)]
pub struct Binary {
    pub algebra: Algebra,
    /// How elements of any type become its values.
    pub widening: fn(DType) -> Widening,
    state_size: usize,
    absorb: Absorb,
}

impl Binary {
    pub const fn of<F: Fold>() -> Self {
        Self {
            algebra: Algebra::of::<F>(),
            widening: Widening::of_any::<Value<F>>,
            state_size: size_of::<F::State>(),
            absorb: absorb::<F>,
        }
    }

    pub(super) fn taker(self, options: Options, isa: Isa) -> impl Taker {
        States { fold: self, options, isa, bytes: Vec::new() }
    }
}

/// # Safety
/// As [`Taker::take`].
unsafe fn absorb<F: Fold>(
    bytes: &mut [u8],
    values: [*const u8; 2],
    len: usize,
    mut positions: Positions,
    (options, isa): (&Options, Isa),
) {
    // SAFETY: the caller's contract.
    let [a, b]: [&[Value<F>]; 2] =
        values.map(|values| unsafe { std::slice::from_raw_parts(values.cast(), len) });
    // Only the part that a batch takes is written, as most are shorter.
    let mut room = [const { MaybeUninit::<Value<F>>::uninit() }; 2 * MAX_PAIRS];
    isa.run(
        #[inline(always)]
        || {
            let (mut state, options) = (pod_read_unaligned(bytes), *options.typed());
            for (a, b) in a.chunks(MAX_PAIRS).zip(b.chunks(MAX_PAIRS)) {
                // In a short batch, a fold that keeps bounds rounds both ways, which is slow here.
                let len = a.len().next_multiple_of(if F::MAY_DOUBT { 2 * MAX_BATCH } else { 1 });
                for (half, values) in room.chunks_exact_mut(len).zip([a, b]) {
                    copy(values, half);
                    half[values.len()..].fill(MaybeUninit::new(Number::ZERO));
                }
                // SAFETY: both halves have just been written.
                let batch = unsafe { room[..2 * len].assume_init_mut() };
                F::absorb(&mut state, batch, positions, &options);
                positions.first += MAX_PAIRS as i64 * positions.step;
            }
            bytes.copy_from_slice(bytes_of(&state));
        },
    );
}

/// Copies `values` to the start of `room`, and asks for those that follow. On some processors
/// `memcpy` takes twice as long for this much.
#[inline(always)]
fn copy<V: Copy>(values: &[V], room: &mut [MaybeUninit<V>]) {
    let ((lines, rest), done) = (values.as_chunks::<16>(), values.len() / 16 * 16);
    for (line, to) in lines.iter().zip(room.as_chunks_mut::<16>().0) {
        prefetch(line.as_ptr().wrapping_add(values.len()).cast(), size_of_val(line));
        *to = line.map(MaybeUninit::new);
    }
    room[done..values.len()].write_copy_of_slice(rest);
}

struct States {
    fold: Binary,
    options: Options,
    isa: Isa,
    bytes: Vec<u8>,
}

impl Taker for States {
    fn start(&mut self, outputs: usize) {
        self.bytes.resize(outputs * self.fold.state_size, 0);
        self.bytes.chunks_exact_mut(self.fold.state_size).for_each(self.fold.algebra.identity);
    }

    unsafe fn take(&mut self, slot: usize, values: [*const u8; 2], len: usize, at: Positions) {
        let state = &mut self.bytes[slot * self.fold.state_size..][..self.fold.state_size];
        // SAFETY: the caller's contract.
        unsafe { (self.fold.absorb)(state, values, len, at, (&self.options, self.isa)) }
    }

    fn save(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.bytes)
    }
}
