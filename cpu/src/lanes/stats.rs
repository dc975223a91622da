//! Fused statistics: the lanes of a total, a spread and a range, over the same few rows.

use warpfold_kernels::element::Element;
use warpfold_kernels::fold::{Fold, Positions, Value};
use warpfold_kernels::number::Number;
use warpfold_kernels::ops::stats::{Statistics, StatsParams, Summary, Survey};
use warpfold_kernels::options::Options;
use warpfold_kernels::state::range::RangeParams;
use warpfold_kernels::state::spread::Spread;
use warpfold_kernels::state::total::{Mean, TotalParams};

use super::order::{Keyed, RangeLanes};
use super::{LANES, Lanes, Row, Rows, State, TWO_PASS_BATCH, across, all, each, fenced};

/// The lanes of [`Statistics`] over element `E`, from those of its total and its spread.
pub struct StatsLanes<E: Element<Value: Keyed>, T, M> {
    total: T,
    moments: M,
    range: RangeLanes<E, E::Value>,
    nans: [u32; LANES],
    infinities: [u32; LANES],
    zeros: [u32; LANES],
    /// Whether some lane may still be waiting for a number to take as its pivot.
    lacks_pivot: bool,
}

super::copy!([E: Element<Value: Keyed>, T: Copy, M: Copy] StatsLanes<E, T, M>);

#[inline(always)]
fn is_finite<V: Number>(value: V) -> bool {
    V::NAN.is_none() || value.abs_if(true) < V::HIGHEST
}

/// The other lanes know how to leave out a NaN, so in a survey an infinity becomes one.
#[inline(always)]
fn finite_or_nan<V: Number>(row: [V; LANES], options: &Options<StatsParams>) -> [V; LANES] {
    let is_kept = |value| is_finite(value) | !options.params.surveys.is_on();
    each(|lane| if is_kept(row[lane]) { row[lane] } else { V::NAN.unwrap_or(V::ZERO) })
}

impl<E: Element<Value: Keyed>, T, M> Lanes for StatsLanes<E, T, M>
where
    T: Lanes<Input = E::Value, Fold: Mean<Element = E>>,
    M: Lanes<Input = E::Value, Fold: Spread<Element = E>>,
    <T::Fold as Fold>::Exact: Mean<Exact = <T::Fold as Fold>::Exact>,
{
    type Fold = Statistics<T::Fold, M::Fold>;
    type Input = E::Value;
    const BATCH: usize = {
        assert!(TWO_PASS_BATCH <= T::BATCH && TWO_PASS_BATCH <= M::BATCH);
        TWO_PASS_BATCH
    };
    /// The total would need zeros, and the spread its pivot.
    const PADS: bool = false;
    const COMPILES_SKIP: bool = false;

    #[inline(always)]
    fn new(first: Row<Self>, options: &Options<StatsParams>) -> Self {
        let first = finite_or_nan(first, options);
        Self {
            total: T::new(first, &options.with(TotalParams::MEAN)),
            moments: M::new(first, &options.with(options.params.spread)),
            range: RangeLanes::new(first, &options.with(RangeParams::LEAST)),
            nans: [0; LANES],
            infinities: [0; LANES],
            zeros: [0; LANES],
            lacks_pivot: !all(|lane| !first[lane].is_nan()),
        }
    }

    #[inline(always)]
    fn counts<const SKIP: bool>(value: Value<Self::Fold>, options: &Options<StatsParams>) -> bool {
        if options.params.surveys.is_on() {
            is_finite(value)
        } else {
            !(options.skip_nan.is_on() && value.is_nan())
        }
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(
        &mut self,
        rows: impl Rows<E::Value>,
        options: &Options<StatsParams>,
    ) {
        let (mut range, mut zeros) = (self.range, self.zeros);
        if options.skip_nan.is_on() || options.params.surveys.is_on() {
            range.absorb::<false>(rows.clone(), &options.with(RangeParams::LEAST));
            for (_, row) in rows.clone() {
                for (zeros, &value) in zeros.iter_mut().zip(&row) {
                    *zeros += u32::from(value == Number::ZERO);
                }
            }
            (range, self.zeros) = fenced((range, zeros));
            if E::Value::NAN.is_some() && (self.lacks_pivot || !range.is_finite()) {
                self.lacks_pivot &= !range.is_finite();
                return self.absorb_with_gaps(rows, options);
            }
            self.range = range;
        }
        self.total.absorb::<false>(rows.clone(), &options.with(TotalParams::MEAN));
        let mut moments = self.moments;
        moments.absorb::<false>(rows, &options.with(options.params.spread));
        self.moments = moments;
    }

    #[inline(always)]
    fn state(
        &self,
        lane: usize,
        depth: usize,
        _: impl Fn(u32) -> i64,
        options: &Options<StatsParams>,
    ) -> State<Self> {
        Summary {
            total: self.total.state(lane, depth, |_| 0, &options.with(TotalParams::MEAN)),
            moments: self.moments.state(lane, depth, |_| 0, &options.with(options.params.spread)),
            survey: Survey {
                range: self.range.state(lane, depth, |_| 0, &options.with(RangeParams::LEAST)),
                nans: self.nans[lane].into(),
                infinities: self.infinities[lane].into(),
                zeros: self.zeros[lane].into(),
            },
        }
    }

    #[inline(always)]
    fn joined(
        &self,
        len: usize,
        positions: Positions,
        options: &Options<StatsParams>,
    ) -> State<Self> {
        let count = |lanes: [u32; LANES]| across(&lanes, 0, |a, b| a + b).into();
        Summary {
            total: self.total.joined(len, positions, &options.with(TotalParams::MEAN)),
            moments: self.moments.joined(len, positions, &options.with(options.params.spread)),
            survey: Survey {
                range: self.range.joined(len, positions, &options.with(RangeParams::LEAST)),
                nans: count(self.nans),
                infinities: count(self.infinities),
                zeros: count(self.zeros),
            },
        }
    }
}

impl<E: Element<Value: Keyed>, T, M> StatsLanes<E, T, M>
where
    T: Lanes<Input = E::Value, Fold: Mean<Element = E>>,
    M: Lanes<Input = E::Value, Fold: Spread<Element = E>>,
{
    /// Takes in rows of which some values are to be left out.
    #[inline(always)]
    fn absorb_with_gaps(&mut self, rows: impl Rows<E::Value>, options: &Options<StatsParams>) {
        let (mut copy, mut depth) = ([[Number::ZERO; LANES]; TWO_PASS_BATCH], 0);
        let (mut nans, mut infinities) = (self.nans, self.infinities);
        for (_, row) in rows {
            for (lane, &value) in row.iter().enumerate() {
                nans[lane] += u32::from(value.is_nan());
                infinities[lane] += u32::from(!is_finite(value) & !value.is_nan());
            }
            (copy[depth], depth) = (finite_or_nan(row, options), depth + 1);
        }
        (self.nans, self.infinities) = (nans, infinities);
        let rows = copy[..depth].iter().map(|&row| (0, row));
        self.range.absorb::<true>(rows.clone(), &options.with(RangeParams::LEAST));
        self.total.absorb::<true>(rows.clone(), &options.with(TotalParams::MEAN));
        self.moments.absorb::<true>(rows, &options.with(options.params.spread));
    }
}
