//! Extremes, and where they are.

use warpfold_kernels::element::Element;
use warpfold_kernels::fold::arg::{Arg, Leader};
use warpfold_kernels::fold::range::Range;
use warpfold_kernels::fold::{Fold, Ranks};
use warpfold_kernels::number::Number;
use warpfold_kernels::options::{Op, Options};

use super::{LANES, Lanes, Row, Rows, State, each, tree};

/// A value that maps to an integer of the same order, with -0 below +0 and NaNs at both ends.
pub trait Keyed: Number {
    /// That integer's type.
    type Key: Ord + Copy;
    /// The map.
    fn key(self) -> Self::Key;
    /// Its inverse.
    fn from_key(key: Self::Key) -> Self;
}

macro_rules! keyed {
    ($($value:ty => $key:ty, $flipped:expr;)*) => {$(
        impl Keyed for $value {
            type Key = $key;

            #[inline(always)]
            fn key(self) -> $key {
                let bits: $key = bytemuck::cast(self);
                if bits < 0 { bits ^ $flipped } else { bits }
            }

            #[inline(always)]
            fn from_key(key: $key) -> Self {
                bytemuck::cast(bytemuck::cast::<_, Self>(key).key())
            }
        }
    )*};
}

keyed! {
    i32 => i32, 0;
    i64 => i64, 0;
    i128 => i128, 0;
    f32 => i32, i32::MAX;
    f64 => i64, i64::MAX;
}

type Key<E> = <<E as Element>::Value as Keyed>::Key;

/// The least and the greatest key.
pub struct RangeLanes<E: Element<Value: Keyed>> {
    least: [Key<E>; LANES],
    greatest: [Key<E>; LANES],
}

super::copy!([E: Element<Value: Keyed>] RangeLanes<E>);

#[inline(always)]
fn range<V: Keyed>(least: V::Key, greatest: V::Key) -> [V; 2] {
    let ends = [V::from_key(least), V::from_key(greatest)];
    V::NAN.filter(|_| ends[0].is_nan() | ends[1].is_nan()).map_or(ends, |nan| [nan; 2])
}

impl<E: Element<Value: Keyed>> RangeLanes<E> {
    /// Whether no lane has taken an infinity or a NaN.
    #[inline(always)]
    pub fn is_finite(&self) -> bool {
        let (lowest, highest) = (E::Value::LOWEST.key(), E::Value::HIGHEST.key());
        let ends = self.least.iter().zip(&self.greatest);
        ends.fold(true, |all, (&least, &greatest)| all & (lowest < least) & (greatest < highest))
    }
}

impl<E: Element<Value: Keyed>> Lanes for RangeLanes<E> {
    type Fold = Range<E>;

    #[inline(always)]
    fn new(_: Row<Self>, _: &Options) -> Self {
        Self { least: [E::Value::HIGHEST.key(); LANES], greatest: [E::Value::LOWEST.key(); LANES] }
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<E::Value>, _: &Options) {
        for (_, row) in rows {
            for (lane, &value) in row.iter().enumerate() {
                let key_or = |end: E::Value| if SKIP && value.is_nan() { end } else { value }.key();
                self.least[lane] = self.least[lane].min(key_or(Number::HIGHEST));
                self.greatest[lane] = self.greatest[lane].max(key_or(Number::LOWEST));
            }
        }
    }

    #[inline(always)]
    fn state(&self, lane: usize, _: usize, _: impl Fn(u32) -> i64, _: &Options) -> State<Self> {
        range(self.least[lane], self.greatest[lane])
    }

    #[inline(always)]
    fn padding(_: E::Value, taken: E::Value) -> E::Value {
        taken
    }

    #[inline(always)]
    fn joined(&self, _: usize, _: Ranks, _: &Options) -> State<Self> {
        range(tree(self.least, Ord::min), tree(self.greatest, Ord::max))
    }
}

/// The best value, mirrored for argmin, and the position of the first row that had it.
pub struct ArgLanes<E: Element> {
    best: [E::Value; LANES],
    position: [u32; LANES],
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

    #[inline(always)]
    fn new(_: Row<Self>, options: &Options) -> Self {
        // Lanes start from what any first value displaces or equals.
        let worst = E::Value::NAN.filter(|_| options.skip_nan != 0).unwrap_or(Number::LOWEST);
        Self { best: [worst; LANES], position: [0; LANES] }
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<E::Value>, options: &Options) {
        for (position, row) in rows {
            for (lane, value) in row.iter().enumerate() {
                let value = value.mirrored_if(options.op == Op::ArgMin);
                let wins = displaces::<_, SKIP>(value, self.best[lane]);
                self.best[lane] = if wins { value } else { self.best[lane] };
                self.position[lane] = self.position[lane].max(if wins { position } else { 0 });
            }
        }
    }

    #[inline(always)]
    fn state(
        &self,
        lane: usize,
        _: usize,
        rank: impl Fn(u32) -> i64,
        options: &Options,
    ) -> State<Self> {
        let value = self.best[lane];
        if options.skip_nan != 0 && value.is_nan() {
            return Self::Fold::identity();
        }
        Leader { value, rank: rank(self.position[lane]) as u64 }
    }

    #[inline(always)]
    fn padding(_: E::Value, taken: E::Value) -> E::Value {
        taken
    }

    #[inline(always)]
    fn joined(&self, _: usize, ranks: Ranks, options: &Options) -> State<Self> {
        let value = match options.skip_nan {
            0 => tree(self.best, |a, b| if displaces::<_, false>(b, a) { b } else { a }),
            _ => tree(self.best, |a, b| if displaces::<_, true>(b, a) { b } else { a }),
        };
        let positions = each(|lane| {
            let best = self.best[lane];
            let leads = (best == value) | (best.is_nan() & value.is_nan());
            if leads { self.position[lane] + lane as u32 } else { u32::MAX }
        });
        Leader {
            value,
            rank: (ranks.first + i64::from(tree(positions, u32::min)) * ranks.step) as u64,
        }
    }
}
