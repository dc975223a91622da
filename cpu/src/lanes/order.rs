//! Extremes, and where they are.

use std::marker::PhantomData;

use bytemuck::Pod;
use warpfold_kernels::element::Element;
use warpfold_kernels::fold::{Fold, Positions};
use warpfold_kernels::number::Number;
use warpfold_kernels::ops::arg::{Arg, Leader};
use warpfold_kernels::state::range::Range;

use super::{LANES, Lanes, OptionsOf, Row, Rows, State, all, each, tree};

/// A value that maps to an integer of the same order, with -0 below +0 and NaNs at both ends.
pub trait Keyed: Pod {
    /// That integer's type.
    type Key: Ord + Copy;
    /// The least value and the greatest.
    const ENDS: [Self; 2];
    /// The map.
    fn key(self) -> Self::Key;
    /// Its inverse.
    fn from_key(key: Self::Key) -> Self;
}

macro_rules! keyed_integers {
    ($($integer:ty),*) => {$(
        impl Keyed for $integer {
            type Key = Self;
            const ENDS: [Self; 2] = [Self::MIN, Self::MAX];

            #[inline(always)]
            fn key(self) -> Self {
                self
            }

            #[inline(always)]
            fn from_key(key: Self) -> Self {
                key
            }
        }
    )*};
}
keyed_integers!(u8, i8, u16, i16, u32, i32, u64, i64, i128);

macro_rules! keyed_floats {
    ($($float:ty => $key:ty),*) => {$(
        impl Keyed for $float {
            type Key = $key;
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
        }
    )*};
}
keyed_floats!(f32 => i32, f64 => i64);

/// The least and the greatest key.
pub struct RangeLanes<E, I: Keyed> {
    least: [I::Key; LANES],
    greatest: [I::Key; LANES],
    element: PhantomData<E>,
}

super::copy!([E, I: Keyed] RangeLanes<E, I>);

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

impl<E: Element, I: Keyed + Into<E::Value>> Lanes for RangeLanes<E, I> {
    type Fold = Range<E>;
    type Input = I;

    #[inline(always)]
    fn new(_: Row<Self>, _: &OptionsOf<Self>) -> Self {
        let [lowest, highest] = I::ENDS.map(I::key);
        Self { least: [highest; LANES], greatest: [lowest; LANES], element: PhantomData }
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<I>, _: &OptionsOf<Self>) {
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
        _: &OptionsOf<Self>,
    ) -> State<Self> {
        range::<I, _>(self.least[lane], self.greatest[lane])
    }

    #[inline(always)]
    fn padding(_: I, taken: I) -> I {
        taken
    }

    #[inline(always)]
    fn results(&self, _: usize, options: &OptionsOf<Self>) -> Option<[E::Value; LANES]> {
        let least = each(|lane| I::from_key(self.least[lane]).into());
        let greatest = each(|lane| I::from_key(self.greatest[lane]).into());
        // Neither a NaN nor a lane that has taken nothing is in order.
        let params = &options.params;
        (all(|lane| least[lane] <= greatest[lane]) && !params.of_magnitudes.is_on())
            .then_some(if params.least_first.is_on() { least } else { greatest })
    }

    #[inline(always)]
    fn joined(&self, _: usize, _: Positions, _: &OptionsOf<Self>) -> State<Self> {
        range::<I, _>(tree(self.least, Ord::min), tree(self.greatest, Ord::max))
    }
}

/// The best value, mirrored for argmin, and the start of the first row that had it.
pub struct ArgLanes<E: Element> {
    best: [E::Value; LANES],
    row_start: [u32; LANES],
}

super::copy!([E: Element] ArgLanes<E>);

/// Whether a later `value` displaces `best`. With `SKIP` a NaN loses to any number, else it wins.
#[inline(always)]
#[expect(clippy::neg_cmp_op_on_partial_ord, reason = "the negation is what admits NaN")]
fn displaces<V: Number, const SKIP: bool>(value: V, best: V) -> bool {
    !(value <= best) & !if SKIP { value } else { best }.is_nan()
}

impl<E: Element> Lanes for ArgLanes<E> {
    type Fold = Arg<E>;
    type Input = E::Value;

    #[inline(always)]
    fn new(_: Row<Self>, options: &OptionsOf<Self>) -> Self {
        // Lanes start from what any first value displaces or equals.
        let worst = E::Value::NAN.filter(|_| options.skip_nan.is_on()).unwrap_or(Number::LOWEST);
        Self { best: [worst; LANES], row_start: [0; LANES] }
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<E::Value>, options: &OptionsOf<Self>) {
        for (row_start, row) in rows {
            for (lane, value) in row.iter().enumerate() {
                let value = value.mirrored_if(options.params.mirrors.is_on());
                let wins = displaces::<_, SKIP>(value, self.best[lane]);
                self.best[lane] = if wins { value } else { self.best[lane] };
                self.row_start[lane] = self.row_start[lane].max(if wins { row_start } else { 0 });
            }
        }
    }

    #[inline(always)]
    fn state(
        &self,
        lane: usize,
        _: usize,
        position: impl Fn(u32) -> i64,
        options: &OptionsOf<Self>,
    ) -> State<Self> {
        let value = self.best[lane];
        if options.skip_nan.is_on() && value.is_nan() {
            return Self::Fold::identity();
        }
        Leader { value, position: position(self.row_start[lane]) as u64 }
    }

    #[inline(always)]
    fn padding(_: E::Value, taken: E::Value) -> E::Value {
        taken
    }

    #[inline(always)]
    fn joined(&self, _: usize, positions: Positions, options: &OptionsOf<Self>) -> State<Self> {
        let value = match options.skip_nan.is_on() {
            false => tree(self.best, |a, b| if displaces::<_, false>(b, a) { b } else { a }),
            true => tree(self.best, |a, b| if displaces::<_, true>(b, a) { b } else { a }),
        };
        let row_starts = each(|lane| {
            let best = self.best[lane];
            let leads = (best == value) | (best.is_nan() & value.is_nan());
            if leads { self.row_start[lane] + lane as u32 } else { u32::MAX }
        });
        Leader {
            value,
            position: (positions.first + i64::from(tree(row_starts, u32::min)) * positions.step)
                as u64,
        }
    }
}
