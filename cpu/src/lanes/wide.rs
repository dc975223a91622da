//! Products, and sums and variances to `f64` accuracy: the folds' own arithmetic, lane by lane.

use std::marker::PhantomData;

use warpfold_kernels::dtype::DType;
use warpfold_kernels::element::Element;
use warpfold_kernels::fold::Positions;
use warpfold_kernels::math::{Double, pow2, split, split_normal};
use warpfold_kernels::number::Number;
use warpfold_kernels::ops::prod::{Product, Scaled};
use warpfold_kernels::state::wide::{
    Compensated, Float, Scale, WideMoments, WideTotal, WideVariance, add_distance,
};

use super::narrow::against_pivot;
use super::{LANES, Lanes, OptionsOf, Row, Rows, all, each, fenced, or_filler, tree};
use crate::output::Sink;

/// Rows between normalisations of a [`Double`].
const NORMALIZE_EVERY: usize = 32;

/// A [`Double`] for each lane.
#[derive(Clone, Copy)]
struct Doubles {
    high: [f64; LANES],
    low: [f64; LANES],
}

impl Doubles {
    const ZERO: Self = Self { high: [0.0; LANES], low: [0.0; LANES] };

    #[inline(always)]
    fn get(&self, lane: usize) -> Double {
        Double { high: self.high[lane], low: self.low[lane] }
    }

    #[inline(always)]
    fn set(&mut self, lane: usize, number: Double) {
        (self.high[lane], self.low[lane]) = (number.high, number.low);
    }

    #[inline(always)]
    fn update(&mut self, change: impl Fn(&mut Double, usize)) {
        for lane in 0..LANES {
            let mut number = self.get(lane);
            change(&mut number, lane);
            self.set(lane, number);
        }
    }

    /// The sum of the lanes.
    #[inline(always)]
    fn sum(mut self) -> Double {
        self.halve(8);
        self.halve(4);
        self = fenced(self);
        self.halve(2);
        self.halve(1);
        self.get(0).normalized()
    }

    /// Adds to each of the first `gap` lanes the one that far above it.
    #[inline(always)]
    fn halve(&mut self, gap: usize) {
        for lane in 0..gap {
            let mut sum = self.get(lane);
            sum.low += self.low[lane + gap];
            sum.accumulate(self.high[lane + gap]);
            self.set(lane, sum);
        }
    }

    /// Normalises, and multiplies by `steps` once, or twice for `squares`.
    #[inline(always)]
    fn rescale(&mut self, steps: &[f64; LANES], squares: bool) {
        self.update(
            #[inline(always)]
            |number, lane| {
                let again = if squares { steps[lane] } else { 1.0 };
                *number = number.normalized().scaled(steps[lane]).scaled(again);
            },
        );
    }
}

/// Each lane's greatest magnitude, which sets its [`Scale`].
#[derive(Clone, Copy)]
struct Peaks([f64; LANES]);

impl Peaks {
    /// As `Scale::of(&[peak]).factor()`, in operations that vectorise.
    #[inline(always)]
    fn factor(peak: f64) -> f64 {
        let if_not_tiny = if peak < pow2(300) { 1.0 } else { pow2(-600) };
        if peak < pow2(-300) { pow2(600) } else { if_not_tiny }
    }

    /// Whether no lane needs scaling. One that has taken only zeros has the same sums at any scale.
    #[inline(always)]
    fn are_plain(&self) -> bool {
        all(|lane| {
            (self.0[lane] < pow2(300)) & ((self.0[lane] >= pow2(-300)) | (self.0[lane] == 0.0))
        })
    }

    /// Takes in `rows`. Returns the factors for elements and the steps from the old to those, if any
    /// are needed.
    #[inline(always)]
    fn raise<V: Number>(&mut self, rows: impl Rows<V>) -> Option<[[f64; LANES]; 2]> {
        let before = *self;
        for (_, row) in rows {
            for (peak, value) in self.0.iter_mut().zip(&row) {
                let magnitude = value.to_f64().abs();
                *peak = if magnitude > *peak { magnitude } else { *peak };
            }
        }
        if before.are_plain() & self.are_plain() {
            return None;
        }
        Some([
            each(|lane| Self::factor(self.0[lane])),
            each(|lane| Self::step(before.0[lane], self.0[lane])),
        ])
    }

    /// What brings a number from the scale of one peak to that of a `higher`.
    #[inline(always)]
    fn step(peak: f64, higher: f64) -> f64 {
        Self::factor(higher) * f64::from_bits((2046 << 52) - Self::factor(peak).to_bits())
    }

    #[inline(always)]
    fn scale(&self, lane: usize) -> Scale {
        Scale::of(&[self.0[lane]])
    }
}

/// Compensated totals.
pub struct WideTotalLanes<E, const SQUARES: bool> {
    total: Doubles,
    peaks: Peaks,
    skipped: [u32; LANES],
    element: PhantomData<E>,
}

super::copy!([E, const SQUARES: bool] WideTotalLanes<E, SQUARES>);

impl<E: Element<Value: Float>, const SQUARES: bool> Lanes for WideTotalLanes<E, SQUARES> {
    type Fold = WideTotal<E, SQUARES>;
    type Input = E::Value;
    const BATCH: usize = NORMALIZE_EVERY;

    #[inline(always)]
    fn new(_: Row<Self>, _: &OptionsOf<Self>) -> Self {
        let (total, peaks) = (Doubles::ZERO, Peaks([0.0; LANES]));
        Self { total, peaks, skipped: [0; LANES], element: PhantomData }
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<E::Value>, options: &OptionsOf<Self>) {
        let mut factors = [1.0; LANES];
        if let Some([new, steps]) = self.peaks.raise(rows.clone()) {
            self.total.rescale(&steps, SQUARES);
            factors = new;
        } else {
            self.total.update(
                #[inline(always)]
                |total, _| *total = total.normalized(),
            );
        }
        for (_, mut row) in rows {
            for (value, skipped) in row.iter_mut().zip(&mut self.skipped) {
                *value = or_filler::<_, SKIP>(*value, Number::ZERO, skipped);
            }
            self.total.update(
                #[inline(always)]
                |total, lane| match SQUARES {
                    true => total.accumulate_square(row[lane].to_f64() * factors[lane]),
                    false => total.accumulate(
                        row[lane].abs_if(options.params.of_magnitudes.is_on()).to_f64()
                            * factors[lane],
                    ),
                },
            );
        }
    }

    #[inline(always)]
    fn state(
        &self,
        lane: usize,
        _: usize,
        _: impl Fn(u32) -> i64,
        _: &OptionsOf<Self>,
    ) -> Compensated {
        Compensated {
            total: self.total.get(lane).normalized(),
            skipped: self.skipped[lane].into(),
            scale: self.peaks.scale(lane),
        }
    }

    #[inline(always)]
    fn finish(&self, depth: usize, options: &OptionsOf<Self>, sink: Sink) -> bool {
        let (params, mut totals) = (&options.params, self.total);
        totals.update(
            #[inline(always)]
            |total, _| *total = total.normalized(),
        );
        let is_whole = |lane: usize| !totals.high[lane].is_nan() & (self.skipped[lane] == 0);
        if options.result != DType::F64
            || params.as_logarithm.is_on()
            || !(self.peaks.are_plain() & all(is_whole))
        {
            return false;
        }
        let (divisor, reciprocal) = (depth as f64, 1.0 / depth as f64);
        sink.put(match (params.keeps_total(), SQUARES) {
            (true, _) => totals.high,
            (false, true) => each(|lane| totals.high[lane].sqrt()),
            (false, false) => each(|lane| totals.get(lane).divided(divisor, reciprocal)),
        })
    }

    #[inline(always)]
    fn joined(&self, _: usize, _: Positions, _: &OptionsOf<Self>) -> Compensated {
        let (mut total, peak) = (self.total, tree(self.peaks.0, |a, b| if a > b { a } else { b }));
        if !self.peaks.are_plain() {
            total.rescale(&each(|lane| Peaks::step(self.peaks.0[lane], peak)), SQUARES);
        }
        let skipped = tree(self.skipped, |a, b| a + b).into();
        Compensated { total: total.sum(), skipped, scale: Scale::of(&[peak]) }
    }
}

/// Compensated sums of distances from each lane's first number.
pub struct WideVarianceLanes<E, const NORM: bool> {
    pivot: [f64; LANES],
    first: Doubles,
    second: Doubles,
    peaks: Peaks,
    skipped: [u32; LANES],
    element: PhantomData<E>,
}

super::copy!([E, const NORM: bool] WideVarianceLanes<E, NORM>);

impl<E: Element<Value: Float>, const NORM: bool> Lanes for WideVarianceLanes<E, NORM> {
    type Fold = WideVariance<E, NORM>;
    type Input = E::Value;
    const BATCH: usize = NORMALIZE_EVERY;
    /// Merging the lanes costs as much as this many elements do.
    const MIN_RUN: usize = 128;

    #[inline(always)]
    fn new(first: Row<Self>, _: &OptionsOf<Self>) -> Self {
        let pivot = each(|lane| first[lane].to_f64());
        let peaks = Peaks(each(|lane| pivot[lane].abs().max(0.0)));
        let (first, second) = (Doubles::ZERO, Doubles::ZERO);
        Self { pivot, first, second, peaks, skipped: [0; LANES], element: PhantomData }
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<E::Value>, _: &OptionsOf<Self>) {
        let [factors, steps] = self.peaks.raise(rows.clone()).unwrap_or([[1.0; LANES]; 2]);
        self.first.rescale(&steps, false);
        self.second.rescale(&steps, true);
        for (_, row) in rows {
            for (lane, value) in row.iter().enumerate() {
                self.skipped[lane] += u32::from(SKIP && value.is_nan());
                let (value, pivot) = against_pivot::<SKIP>(value.to_f64(), &mut self.pivot[lane]);
                let (mut first, mut second) = (self.first.get(lane), self.second.get(lane));
                add_distance::<NORM>([&mut first, &mut second], value, pivot, factors[lane]);
                self.first.set(lane, first);
                self.second.set(lane, second);
            }
        }
    }

    #[inline(always)]
    fn state(
        &self,
        lane: usize,
        depth: usize,
        _: impl Fn(u32) -> i64,
        _: &OptionsOf<Self>,
    ) -> WideMoments {
        let count = depth as u64 - u64::from(self.skipped[lane]);
        WideMoments {
            count,
            pivot: if count == 0 { 0.0 } else { self.pivot[lane] },
            first: self.first.get(lane).normalized(),
            second: self.second.get(lane).normalized(),
            scale: self.peaks.scale(lane),
        }
    }

    #[inline(always)]
    fn padding(first: E::Value, _: E::Value) -> E::Value {
        first
    }
}

/// Products, with their exponents kept apart.
pub struct ProductLanes<E> {
    mantissa: [f64; LANES],
    exponent: [i32; LANES],
    element: PhantomData<E>,
}

super::copy!([E] ProductLanes<E>);

impl<E: Element<Value: Float>> Lanes for ProductLanes<E> {
    type Fold = Product<E>;
    type Input = E::Value;

    #[inline(always)]
    fn new(_: Row<Self>, _: &OptionsOf<Self>) -> Self {
        Self { mantissa: [1.0; LANES], exponent: [0; LANES], element: PhantomData }
    }

    /// Each factor is under 2, so a lane's mantissa stays under `2^(MAX_DEPTH + 1)`.
    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<E::Value>, _: &OptionsOf<Self>) {
        for (_, row) in rows {
            for (lane, &value) in row.iter().enumerate() {
                let value = or_filler::<_, SKIP>(value, 1.0.into(), &mut 0).to_f64();
                let (factor, own) = if E::SIZE == 8 { split(value) } else { split_normal(value) };
                self.mantissa[lane] *= factor;
                self.exponent[lane] += own;
            }
        }
    }

    #[inline(always)]
    fn state(&self, lane: usize, _: usize, _: impl Fn(u32) -> i64, _: &OptionsOf<Self>) -> Scaled {
        let (mantissa, carried) = split_normal(self.mantissa[lane]);
        Scaled { mantissa, exponent: (self.exponent[lane] + carried).into() }
    }

    #[inline(always)]
    fn finish(&self, _: usize, options: &OptionsOf<Self>, sink: Sink) -> bool {
        let is_plain =
            |lane: usize| (self.exponent[lane].abs() < 1000) & !self.mantissa[lane].is_nan();
        options.result == E::OWN_RESULT
            && all(is_plain)
            && sink.put(each(|lane| {
                E::Value::from_f64(self.mantissa[lane] * pow2(self.exponent[lane]))
            }))
    }

    #[inline(always)]
    fn padding(_: E::Value, _: E::Value) -> E::Value {
        1.0.into()
    }
}
