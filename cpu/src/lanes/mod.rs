//! How the CPU absorbs: a set of running folds, a field to an array, so that loops over the lanes
//! become vector instructions. They end as the fold's own states, which merge and finish as ever.

pub mod compensated;
mod doubles;
pub mod exact;
pub mod exponential;
pub mod narrow;
pub mod order;
pub mod product;
pub mod stats;
pub mod tally;
pub mod wide;

use std::hint::black_box;

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use warpfold_kernels::dtype::DType;
use warpfold_kernels::fold::{Count, Fold, Positions, Value};
use warpfold_kernels::number::Number;
use warpfold_kernels::options::Options;

use crate::cells::{Maker, Plain};
use crate::isa::prefetch;
use crate::output::Sink;

/// Lanes in a set, whatever the width of the processor's vectors. Lanes that keep integers of under
/// 32 bits have more, to fill those.
pub const LANES: usize = 16;
/// Rows in a panel: few enough streams for the hardware to follow.
pub const GROUP: usize = 8;
/// The most rows that lanes take before they become states.
pub const MAX_DEPTH: usize = 512;
/// Rows for lanes that read them twice: few enough that the next arrive from memory meanwhile.
const TWO_PASS_BATCH: usize = 16;
/// The longest run.
pub const MAX_RUN: usize = 4096;

/// One value for each lane.
pub type Row<L, const N: usize = LANES> = [<L as Lanes<N>>::Input; N];
/// The state that lanes end as.
pub type State<L, const N: usize = LANES> = <<L as Lanes<N>>::Fold as Fold>::State;

/// The options of their fold.
pub type OptionsOf<L, const N: usize = LANES> = Options<<<L as Lanes<N>>::Fold as Fold>::Params>;

/// Memory to prefetch while a run is folded.
#[derive(Clone, Copy)]
pub struct Ahead {
    /// Any address.
    pub start: *const u8,
    /// Bytes to move on by for each value.
    pub pace: usize,
}

/// At least one row, each with a start that is above those before it.
pub trait Rows<V, const N: usize = LANES>: Iterator<Item = (u32, [V; N])> + Clone {}
impl<V, I: Iterator<Item = (u32, [V; N])> + Clone, const N: usize> Rows<V, N> for I {}

/// `N` running folds. Mark every method `#[inline(always)]`, or it will miss the dispatch.
pub trait Lanes<const N: usize = LANES>: Copy + 'static {
    /// The fold.
    type Fold: Fold;
    /// What rows hold: the fold's values, or integers as they are stored, which fill a vector better.
    type Input: Pod + Into<Value<Self::Fold>>;
    /// The most rows that [`absorb`](Self::absorb) takes at once; at least [`GROUP`].
    const BATCH: usize = MAX_DEPTH;
    /// Shorter runs go to the fold's own `absorb`. At least `N`.
    const MIN_RUN: usize = N;
    /// Whether there is a [`padding`](Self::padding). If not, the end of a run goes to the fold's
    /// own `absorb`.
    const PADS: bool = true;

    /// Whether [`absorb`](Self::absorb) copies what it needs to registers. If not, it is called on a
    /// copy of the lanes. Large ones must.
    const COPIES_ITSELF: bool = size_of::<Self>() > 1024;

    /// Whether `SKIP` changes the code. If not, it is always false, and the lanes read the options.
    const COMPILES_SKIP: bool = Value::<Self::Fold>::NAN.is_some();

    /// The cells that take the same rows an element at a time.
    const CELLS: Maker = Maker::of::<Plain<Self::Fold>, Self::Input>();

    /// Whether `value` is taken, and not left out.
    #[inline(always)]
    fn counts<const SKIP: bool>(value: Self::Input, _: &OptionsOf<Self, N>) -> bool {
        !(SKIP && value.into().is_nan())
    }

    /// Lanes that have taken nothing, and whose first values are like `first`.
    fn new(first: Row<Self, N>, options: &OptionsOf<Self, N>) -> Self;

    /// Takes rows in. `SKIP` leaves NaNs out.
    fn absorb<const SKIP: bool>(
        &mut self,
        rows: impl Rows<Self::Input, N>,
        options: &OptionsOf<Self, N>,
    );

    /// The state of one lane after `depth` rows. `position` gives its position at a row's start.
    fn state(
        &self,
        lane: usize,
        depth: usize,
        position: impl Fn(u32) -> i64,
        options: &OptionsOf<Self, N>,
    ) -> State<Self, N>;

    /// What changes nothing in the place of a value already `taken`. `first` is as in
    /// [`joined`](Self::joined).
    #[inline(always)]
    fn padding(_first: Self::Input, _taken: Self::Input) -> Self::Input {
        Zeroable::zeroed()
    }

    /// A short cut past [`state`](Self::state) and the fold's `finish`, for lanes that have each
    /// taken a whole output. If all the results are plain to see, it puts them in
    /// `sink`, bit for bit as the fold would, and gives true.
    #[inline(always)]
    fn finish(&self, _depth: usize, _: &OptionsOf<Self, N>, _: Sink) -> bool {
        false
    }

    /// The state of 1 to [`MAX_RUN`] values whose positions do not fall.
    #[inline(always)]
    fn run<const SKIP: bool>(
        values: &[Self::Input],
        positions: Positions,
        ahead: Ahead,
        options: OptionsOf<Self, N>,
    ) -> State<Self, N> {
        fold_run::<Self, N, SKIP>(values, positions, ahead, options)
    }

    /// The state of a run of `len` values. All lanes were made from the `first` that counts, and a
    /// row's start was the index in the run of its first value.
    #[inline(always)]
    fn joined(&self, len: usize, _: Positions, options: &OptionsOf<Self, N>) -> State<Self, N> {
        let mut state = Self::Fold::identity();
        for lane in 0..N {
            // The last, partial row fills the high lanes.
            let depth = (len + lane) / N;
            state = Self::Fold::merge(state, self.state(lane, depth, |_| 0, options));
        }
        state
    }
}

/// `lanes`, by way of memory. The compiler then picks vectors for the code on each side apart, where
/// it would give both the narrowest that either needs.
#[inline(always)]
fn fenced<T>(lanes: T) -> T {
    black_box(lanes)
}

/// Combines the lanes of one field, pairwise.
#[inline(always)]
fn tree<T: Copy>(lanes: [T; LANES], combine: impl Fn(T, T) -> T) -> T {
    let eight: [T; 8] = each_of(|lane| combine(lanes[lane], lanes[lane + 8]));
    let [a, b, c, d] = fenced(each_of(|lane| combine(eight[lane], eight[lane + 4])));
    combine(combine(a, c), combine(b, d))
}

/// Combines the lanes of a field of integers, in an order that the compiler may choose.
#[inline(always)]
fn across<T: Copy, const N: usize>(lanes: &[T; N], start: T, combine: impl Fn(T, T) -> T) -> T {
    let mut so_far = start;
    for &lane in lanes {
        so_far = combine(so_far, lane);
    }
    so_far
}

/// A value for each lane of a set of the usual size.
#[inline(always)]
fn each<T: Copy>(value: impl Fn(usize) -> T) -> [T; LANES] {
    each_of(value)
}

/// As `array::from_fn`, but certain to be inlined.
#[inline(always)]
fn each_of<T: Copy, const N: usize>(value: impl Fn(usize) -> T) -> [T; N] {
    let mut lanes = [value(0); N];
    for (lane, slot) in lanes.iter_mut().enumerate() {
        *slot = value(lane);
    }
    lanes
}

/// Whether `holds` for every lane, with no early exit to keep it from becoming vector instructions.
#[inline(always)]
fn all(holds: impl Fn(usize) -> bool) -> bool {
    let mut all = true;
    for lane in 0..LANES {
        all &= holds(lane);
    }
    all
}

/// The bits of each lane's result, by the fold's own `finish`. Given a constant `result`, that
/// becomes vector instructions if it has no rare cases.
#[inline(always)]
fn finish_each<L: Lanes>(
    lanes: &L,
    depth: usize,
    result: DType,
    options: &OptionsOf<L>,
) -> [u64; LANES] {
    let (count, mut options) = (Count::new(depth as u64), *options);
    options.result = result;
    let mut results = [0; LANES];
    for (lane, bits) in results.iter_mut().enumerate() {
        let state = lanes.state(lane, depth, |_| 0, &options);
        *bits = L::Fold::finish(&state, 0, count, &options).expect("this fold is never in doubt");
    }
    results
}

/// `value`, or `filler` if it is a NaN to leave out, which is then counted in `skipped`.
#[inline(always)]
fn or_filler<V: Number, const SKIP: bool>(value: V, filler: V, skipped: &mut u32) -> V {
    let is_skipped = SKIP && value.is_nan();
    *skipped += u32::from(is_skipped);
    if is_skipped { filler } else { value }
}

/// [`Lanes::run`], as rows that the lanes absorb and then join.
#[inline(always)]
fn fold_run<L: Lanes<N>, const N: usize, const SKIP: bool>(
    values: &[L::Input],
    positions: Positions,
    ahead: Ahead,
    options: OptionsOf<L, N>,
) -> State<L, N> {
    let first = values.iter().find(|&&value| L::counts::<SKIP>(value, &options));
    let Some(&first) = first.filter(|_| values.len() >= L::MIN_RUN) else {
        return fold_singly::<L, N>(values, positions, &options);
    };
    let (rows, rest) = values.as_chunks::<N>();
    let mut lanes = L::new([first; N], &options);
    for (batch, rows) in rows.chunks(L::BATCH).enumerate() {
        let rows = rows.iter().enumerate().map(
            #[inline(always)]
            |(index, &row)| {
                let row_start = (batch * L::BATCH + index) * N;
                prefetch(ahead.start.wrapping_add(row_start * ahead.pace), size_of_val(&row));
                (row_start as u32, row)
            },
        );
        lanes.absorb::<SKIP>(rows, &options);
    }
    if !L::PADS {
        let whole = fenced(lanes).joined(values.len() - rest.len(), positions, &options);
        return L::Fold::merge(whole, fold_singly::<L, N>(rest, positions, &options));
    }
    if let Some(last) = values.last_chunk::<N>().filter(|_| !rest.is_empty()) {
        let mut row: Row<L, N> = each_of(|lane| L::padding(first, last[lane]));
        overwrite_end(&mut row, last, rest.len());
        let row = fenced(row);
        lanes.absorb::<SKIP>(std::iter::once(((values.len() - N) as u32, row)), &options);
    }
    fenced(lanes).joined(values.len(), positions, &options)
}

/// Copies the last `count` of `values` into `row`, by a mask, since no vector has a varying length.
#[inline(always)]
fn overwrite_end<T: Pod>(row: &mut [T], values: &[T], count: usize) {
    const WIDEST: usize = size_of::<[u64; LANES]>();
    static MASKS: [[u8; WIDEST]; 2] = [[0; WIDEST], [u8::MAX; WIDEST]];
    let (row, values): (&mut [u8], &[u8]) = (cast_slice_mut(row), cast_slice(values));
    let masks = &MASKS.as_flattened()[WIDEST + count * size_of::<T>() - row.len()..][..row.len()];
    for index in 0..row.len() {
        row[index] = row[index] & !masks[index] | values[index] & masks[index];
    }
}

/// The state of `values`, by the fold's own `absorb`.
#[inline(always)]
fn fold_singly<L: Lanes<N>, const N: usize>(
    values: &[L::Input],
    mut positions: Positions,
    options: &OptionsOf<L, N>,
) -> State<L, N> {
    let mut state = L::Fold::identity();
    for &value in values {
        L::Fold::absorb(&mut state, &mut [value.into()], positions, options);
        positions.first += positions.step;
    }
    state
}

/// Makes lanes `Copy`. A derive would ask the same of their marker types.
macro_rules! copy {
    ([$($generics:tt)*] $lanes:ty) => {
        impl<$($generics)*> Copy for $lanes {}

        impl<$($generics)*> Clone for $lanes {
            fn clone(&self) -> Self {
                *self
            }
        }
    };
}
pub(crate) use copy;
