//! Extremes, and where they are.

use std::hint::select_unpredictable;
use std::marker::PhantomData;
use std::ops::Add;

use bytemuck::Pod;
use warpfold_kernels::dtype::DType;
use warpfold_kernels::element::Element;
use warpfold_kernels::fold::{Fold, Positions};
use warpfold_kernels::number::Number;
use warpfold_kernels::ops::arg::{Arg, Leader};
use warpfold_kernels::state::range::Range;

use super::{
    Ahead, LANES, Lanes, OptionsOf, Row, Rows, State, across, all, each, each_of, fenced,
    fold_singly,
};
use crate::isa::prefetch;
use crate::output::Sink;

/// A value that maps to an integer of the same order, with -0 below +0 and NaNs at both ends.
pub trait Keyed: Pod + PartialOrd {
    /// That integer's type.
    type Key: Ord + Copy;
    /// Counts to [`MAX_RUN`](super::MAX_RUN), in a width close to this type's.
    type Counter: Counter;
    /// The least value and the greatest.
    const ENDS: [Self; 2];
    /// The map.
    fn key(self) -> Self::Key;
    /// Its inverse.
    fn from_key(key: Self::Key) -> Self;
    /// If `condition`, the image under a map that reverses the order, and is its own inverse.
    fn reversed_if(self, condition: bool) -> Self;
}

/// An unsigned integer. A vector of comparisons selects or adds those of its own width at no cost.
pub trait Counter: Pod + Ord + Add<Output = Self> + From<bool> + From<u16> + Into<u64> {}
impl Counter for u16 {}
impl Counter for u32 {}
impl Counter for u64 {}

macro_rules! keyed_integers {
    ($($integer:ty: $counter:ty),*) => {$(
        impl Keyed for $integer {
            type Key = Self;
            type Counter = $counter;
            const ENDS: [Self; 2] = [Self::MIN, Self::MAX];

            #[inline(always)]
            fn key(self) -> Self {
                self
            }

            #[inline(always)]
            fn from_key(key: Self) -> Self {
                key
            }

            #[inline(always)]
            fn reversed_if(self, condition: bool) -> Self {
                self ^ Self::from(condition).wrapping_neg()
            }
        }
    )*};
}
keyed_integers!(u8: u16, i8: u16, u16: u16, i16: u16, u32: u32, i32: u32, u64: u64, i64: u64);

macro_rules! keyed_floats {
    ($($float:ty => $key:ty, $counter:ty);*) => {$(
        impl Keyed for $float {
            type Key = $key;
            type Counter = $counter;
            const ENDS: [Self; 2] = [Self::NEG_INFINITY, Self::INFINITY];

            #[inline(always)]
            fn key(self) -> $key {
                let bits: $key = bytemuck::cast(self);
                if bits < 0 { bits ^ <$key>::MAX } else { bits }
            }

            #[inline(always)]
            fn from_key(key: $key) -> Self {
                bytemuck::cast(bytemuck::cast::<_, Self>(key).key())
            }

            #[inline(always)]
            fn reversed_if(self, condition: bool) -> Self {
                Self::from_bits(self.to_bits() ^ <$counter>::from(condition).rotate_right(1))
            }
        }
    )*};
}
keyed_floats!(f32 => i32, u32; f64 => i64, u64);

/// The least and the greatest key.
pub struct RangeLanes<E, I: Keyed, const N: usize = LANES> {
    least: [I::Key; N],
    greatest: [I::Key; N],
    element: PhantomData<E>,
}

super::copy!([E, I: Keyed, const N: usize] RangeLanes<E, I, N>);

#[inline(always)]
fn range<I: Keyed + Into<V>, V: Number>(least: I::Key, greatest: I::Key) -> [V; 2] {
    let ends: [V; 2] = [I::from_key(least).into(), I::from_key(greatest).into()];
    V::NAN.filter(|_| ends[0].is_nan() | ends[1].is_nan()).map_or(ends, |nan| [nan; 2])
}

impl<E, I: Keyed> RangeLanes<E, I> {
    /// Whether no lane of floats has taken an infinity or a NaN.
    #[inline(always)]
    pub fn is_finite(&self) -> bool {
        let [lowest, highest] = I::ENDS.map(I::key);
        all(|lane| (lowest < self.least[lane]) & (self.greatest[lane] < highest))
    }
}

impl<E: Element, I: Keyed + Into<E::Value>, const N: usize> Lanes<N> for RangeLanes<E, I, N> {
    type Fold = Range<E>;
    type Input = I;

    #[inline(always)]
    fn new(_: Row<Self, N>, _: &OptionsOf<Self, N>) -> Self {
        let [lowest, highest] = I::ENDS.map(I::key);
        Self { least: [highest; N], greatest: [lowest; N], element: PhantomData }
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<I, N>, _: &OptionsOf<Self, N>) {
        for (_, row) in rows {
            for (lane, &value) in row.iter().enumerate() {
                let key_or = |end: I| if SKIP && value.into().is_nan() { end } else { value }.key();
                self.least[lane] = self.least[lane].min(key_or(I::ENDS[1]));
                self.greatest[lane] = self.greatest[lane].max(key_or(I::ENDS[0]));
            }
        }
    }

    #[inline(always)]
    fn state(
        &self,
        lane: usize,
        _: usize,
        _: impl Fn(u32) -> i64,
        _: &OptionsOf<Self, N>,
    ) -> State<Self, N> {
        range::<I, _>(self.least[lane], self.greatest[lane])
    }

    #[inline(always)]
    fn padding(_: I, taken: I) -> I {
        taken
    }

    #[inline(always)]
    fn finish(&self, _: usize, options: &OptionsOf<Self, N>, sink: Sink) -> bool {
        let params = &options.params;
        if options.result != options.input
            || options.result.size() != size_of::<I>()
            || params.of_magnitudes.is_on()
        {
            return false;
        }
        // Neither a NaN nor a lane that has taken nothing is in order.
        let is_in_order =
            |lane: usize| I::from_key(self.least[lane]) <= I::from_key(self.greatest[lane]);
        // Whatever bytes the input holds, a result of bools must be valid.
        let ceiling = match bytemuck::try_cast(1_u8) {
            Ok(one) if options.result == DType::Bool => one,
            _ => I::ENDS[1],
        };
        if E::Value::NAN.is_some() && !all(is_in_order) {
            return false;
        }
        let value = |key: I::Key| I::from_key(key.min(ceiling.key()));
        if options.fields == 2 {
            return sink.put::<_, N>(each_of(|lane| {
                [value(self.least[lane]), value(self.greatest[lane])]
            }));
        }
        let keys = if params.least_first.is_on() { &self.least } else { &self.greatest };
        sink.put::<_, N>(each_of(|lane| value(keys[lane])))
    }

    #[inline(always)]
    fn joined(&self, _: usize, _: Positions, _: &OptionsOf<Self, N>) -> State<Self, N> {
        let [lowest, highest] = I::ENDS.map(I::key);
        range::<I, _>(
            across(&self.least, highest, Ord::min),
            across(&self.greatest, lowest, Ord::max),
        )
    }
}

/// The best value, reversed for argmin, and the start of the first row that had it.
pub struct ArgLanes<E, I: Keyed, const N: usize = LANES> {
    best: [I; N],
    row_start: [I::Counter; N],
    element: PhantomData<E>,
}

super::copy!([E, I: Keyed, const N: usize] ArgLanes<E, I, N>);

impl<E: Element, I: Keyed + Into<E::Value>, const N: usize> ArgLanes<E, I, N> {
    /// Whether a later `value` displaces `best`. With `SKIP` a NaN loses to any number, else it wins.
    #[inline(always)]
    #[expect(clippy::neg_cmp_op_on_partial_ord, reason = "the negation is what admits NaN")]
    fn displaces<const SKIP: bool>(value: I, best: I) -> bool {
        !(value <= best) & !if SKIP { value } else { best }.into().is_nan()
    }

    /// The fold mirrors widened values, which is not the same map.
    #[inline(always)]
    fn leader(best: I, position: i64, options: &OptionsOf<Self, N>) -> Leader<E::Value> {
        let mirrors = options.params.mirrors.is_on();
        Leader {
            value: best.reversed_if(mirrors).into().mirrored_if(mirrors),
            position: position as u64,
        }
    }
}

impl<E: Element, I: Keyed + Into<E::Value>, const N: usize> Lanes<N> for ArgLanes<E, I, N> {
    type Fold = Arg<E>;
    type Input = I;

    #[inline(always)]
    fn new(_: Row<Self, N>, options: &OptionsOf<Self, N>) -> Self {
        // Lanes start from what any first value displaces or equals.
        let nan = E::Value::NAN.filter(|_| options.skip_nan.is_on());
        let worst = nan.map_or(I::ENDS[0], bytemuck::cast);
        Self { best: [worst; N], row_start: [false.into(); N], element: PhantomData }
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<I, N>, options: &OptionsOf<Self, N>) {
        for (row_start, row) in rows {
            let row_start = I::Counter::from(row_start as u16);
            for (lane, value) in row.iter().enumerate() {
                let value = value.reversed_if(options.params.mirrors.is_on());
                let wins = Self::displaces::<SKIP>(value, self.best[lane]);
                self.best[lane] = select_unpredictable(wins, value, self.best[lane]);
                self.row_start[lane] = select_unpredictable(wins, row_start, self.row_start[lane]);
            }
        }
    }

    #[inline(always)]
    fn state(
        &self,
        lane: usize,
        _: usize,
        position: impl Fn(u32) -> i64,
        options: &OptionsOf<Self, N>,
    ) -> State<Self, N> {
        if options.skip_nan.is_on() && self.best[lane].into().is_nan() {
            return Self::Fold::identity();
        }
        Self::leader(self.best[lane], position(self.row_start[lane].into() as u32), options)
    }

    /// Finds the best value and then its first place, which is less work than tracking places.
    #[inline(always)]
    fn run<const SKIP: bool>(
        values: &[I],
        positions: Positions,
        ahead: Ahead,
        options: OptionsOf<Self, N>,
    ) -> State<Self, N> {
        let Some(last) = values.last_chunk::<N>() else {
            return fold_singly::<Self, N>(values, positions, &options);
        };
        let (rows, mirrors) = (values.as_chunks::<N>().0, options.params.mirrors.is_on());
        let mut best: [I; N] = each_of(|lane| last[lane].reversed_if(mirrors));
        let mut nans: [I::Counter; N] = each_of(|lane| last[lane].into().is_nan().into());
        best = each_of(|lane| if best[lane].into().is_nan() { I::ENDS[0] } else { best[lane] });
        for (index, row) in rows.iter().enumerate() {
            prefetch(ahead.start.wrapping_add(index * N * ahead.pace), size_of_val(row));
            for (lane, value) in row.iter().enumerate() {
                let value = value.reversed_if(mirrors);
                best[lane] = if value > best[lane] { value } else { best[lane] };
                nans[lane] = nans[lane] + value.into().is_nan().into();
            }
        }
        // A NaN that counts takes the key of a positive one, which is above all others.
        let nan = E::Value::NAN.filter(|_| !SKIP).map(bytemuck::cast::<_, I>);
        let (best, nans) = fenced((best, nans));
        let keys: [I::Key; N] =
            each_of(|lane| nan.filter(|_| nans[lane] != false.into()).unwrap_or(best[lane]).key());
        // The compiler would compare the keys of a larger set one by one.
        let sets = keys.as_chunks::<LANES>().0;
        let keys = each(|lane| sets.iter().fold(sets[0][lane], |best, set| best.max(set[lane])));
        let keys = if N > LANES { fenced(keys) } else { keys };
        let best = I::from_key(across(&keys, I::ENDS[0].key(), Ord::max));

        let wanted = best.reversed_if(mirrors);
        let is_wanted = |value: I| (value == wanted) | (!SKIP & value.into().is_nan());
        let has_it = |row: &[I; N]| {
            across(&each_of::<_, N>(|lane| is_wanted(row[lane])), false, |a, b| a | b)
        };
        let mut start = values.len() - N;
        for (index, row) in rows.iter().enumerate() {
            if has_it(row) {
                start = index * N;
                break;
            }
        }
        let row = &values[start..][..N];
        let lanes: [I::Counter; N] = fenced(each_of(|lane| {
            select_unpredictable(is_wanted(row[lane]), lane as u16, u16::MAX).into()
        }));
        match across(&lanes, u16::MAX.into(), Ord::min).into() as u16 {
            u16::MAX => Self::Fold::identity(),
            lane => Self::leader(
                best,
                positions.first + (start as i64 + i64::from(lane)) * positions.step,
                &options,
            ),
        }
    }
}
