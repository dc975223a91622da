//! Sums and variances to `f64` accuracy: the folds' own arithmetic, lane by lane.

use std::marker::PhantomData;

use warpfold_kernels::dtype::DType;
use warpfold_kernels::element::Element;
use warpfold_kernels::fold::Positions;
use warpfold_kernels::math::{Double, pow2};
use warpfold_kernels::number::Number;
use warpfold_kernels::state::wide::{
    Compensated, Float, Scale, WideMoments, WideTotal, WideVariance, add_distance,
};

use super::narrow::against_pivot;
use super::{
    GROUP, LANES, Lanes, OptionsOf, Row, Rows, across, all, each, fenced, finish_each, or_filler,
    tree,
};
use crate::output::Sink;

/// Rows between normalisations of a [`Double`].
const NORMALIZE_EVERY: usize = 32;

/// A [`Double`] for each lane.
#[derive(Clone, Copy)]
pub(super) struct Doubles {
    high: [f64; LANES],
    low: [f64; LANES],
}

impl Doubles {
    pub const ZERO: Self = Self { high: [0.0; LANES], low: [0.0; LANES] };

    #[inline(always)]
    pub fn get(&self, lane: usize) -> Double {
        Double { high: self.high[lane], low: self.low[lane] }
    }

    #[inline(always)]
    fn set(&mut self, lane: usize, number: Double) {
        (self.high[lane], self.low[lane]) = (number.high, number.low);
    }

    #[inline(always)]
    pub fn update(&mut self, change: impl Fn(&mut Double, usize)) {
        for lane in 0..LANES {
            let mut number = self.get(lane);
            change(&mut number, lane);
            self.set(lane, number);
        }
    }

    /// The sum of the lanes.
    #[inline(always)]
    pub fn sum(mut self) -> Double {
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

    /// What sums of scaled elements, or of their `squares`, stay under.
    #[inline(always)]
    fn limit(squares: bool) -> f64 {
        pow2(if squares { 800 } else { 400 })
    }

    /// Whether every lane is under the [`limit`](Self::limit). It tests bits, which vectorises best.
    #[inline(always)]
    fn have_room(&self, squares: bool) -> bool {
        let excess =
            |part: f64| (Self::limit(squares).to_bits() - 1).wrapping_sub(part.abs().to_bits());
        let excesses = each(|lane| excess(self.high[lane]) | excess(self.low[lane]));
        across(&excesses, 0, |a, b| a | b) >> 63 == 0
    }

    /// Each lane normalised.
    #[inline(always)]
    pub fn normalized(mut self) -> Self {
        self.update(
            #[inline(always)]
            |number, _| *number = number.normalized(),
        );
        self
    }

    /// Multiplies by `steps` once, or twice for `squares`.
    #[inline(always)]
    pub fn rescale(&mut self, steps: &[f64; LANES], squares: bool) {
        self.update(
            #[inline(always)]
            |number, lane| {
                let again = if squares { steps[lane] } else { 1.0 };
                *number = number.scaled(steps[lane]).scaled(again);
            },
        );
    }
}

/// What each lane's elements are multiplied by: the factor of a [`Scale`]. Lanes start at the scale
/// of their first element. If a sum then grows too large, they take those rows again at the next.
#[derive(Clone, Copy)]
struct Factors([f64; LANES]);

impl Factors {
    const LEAST: f64 = pow2(-600);

    /// As `Scale::of`, in operations that vectorise. A NaN counts as zero.
    #[inline(always)]
    fn of<V: Number>(first: [V; LANES]) -> Self {
        Self(each(|lane| {
            let magnitude = first[lane].to_f64().abs();
            let if_not_tiny = if magnitude < pow2(300) { 1.0 } else { Self::LEAST };
            if magnitude >= pow2(-300) { if_not_tiny } else { pow2(600) }
        }))
    }

    /// Moves on a scale the lanes whose `sums`, of elements or of `squares`, are too large or not
    /// finite. If there are any, returns what each lane's factor was multiplied by.
    #[inline(never)]
    fn make_room(&mut self, sums: &Doubles, squares: bool) -> Option<[f64; LANES]> {
        let stays = |lane: usize| {
            sums.high[lane].abs() + sums.low[lane].abs() < Doubles::limit(squares)
                || self.0[lane] == Self::LEAST
        };
        let steps = each(|lane| if stays(lane) { 1.0 } else { Self::LEAST });
        self.0 = each(|lane| self.0[lane] * steps[lane]);
        steps.contains(&Self::LEAST).then_some(steps)
    }

    /// The highest scale, and unless all lanes have it, what brings each to that.
    #[inline(always)]
    fn common(&self) -> (Scale, Option<[f64; LANES]>) {
        if all(|lane| self.0[lane] == self.0[0]) {
            return (Self::scale(self.0[0]), None);
        }
        let least = tree(self.0, |a, b| if a < b { a } else { b });
        (Self::scale(least), Some(each(|lane| least * self.inverse(lane))))
    }

    #[inline(always)]
    fn inverse(&self, lane: usize) -> f64 {
        f64::from_bits((2046 << 52) - self.0[lane].to_bits())
    }

    #[inline(always)]
    fn scale(factor: f64) -> Scale {
        Scale(1023 - (factor.to_bits() >> 52) as i32)
    }
}

/// Compensated totals.
pub struct WideTotalLanes<E, const SQUARES: bool> {
    total: Doubles,
    /// Rows since `total` was normalised.
    pending: usize,
    factors: Factors,
    skipped: [u32; LANES],
    element: PhantomData<E>,
}

super::copy!([E, const SQUARES: bool] WideTotalLanes<E, SQUARES>);

impl<E: Element<Value: Float>, const SQUARES: bool> Lanes for WideTotalLanes<E, SQUARES> {
    type Fold = WideTotal<E, SQUARES>;
    type Input = E::Value;
    const BATCH: usize = NORMALIZE_EVERY;
    const COPIES_ITSELF: bool = true;

    #[inline(always)]
    fn new(first: Row<Self>, _: &OptionsOf<Self>) -> Self {
        let (total, factors) = (Doubles::ZERO, Factors::of(first));
        Self { total, pending: 0, factors, skipped: [0; LANES], element: PhantomData }
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<E::Value>, options: &OptionsOf<Self>) {
        if self.pending + GROUP > NORMALIZE_EVERY {
            (self.total, self.pending) = (fenced(self.total).normalized(), 0);
        }
        loop {
            let (mut total, mut skipped, mut pending) = (self.total, self.skipped, self.pending);
            for (_, mut row) in rows.clone() {
                pending += 1;
                for (value, skipped) in row.iter_mut().zip(&mut skipped) {
                    *value = or_filler::<_, SKIP>(*value, Number::ZERO, skipped);
                }
                total.update(
                    #[inline(always)]
                    |total, lane| match SQUARES {
                        true => total.accumulate_square(row[lane].to_f64() * self.factors.0[lane]),
                        false => total.accumulate(
                            row[lane].abs_if(options.params.of_magnitudes.is_on()).to_f64()
                                * self.factors.0[lane],
                        ),
                    },
                );
            }
            if !total.have_room(SQUARES)
                && let Some(steps) = self.factors.make_room(&{ total }, SQUARES)
            {
                self.total.rescale(&steps, SQUARES);
                continue;
            }
            (self.total, self.skipped, self.pending) = (total, skipped, pending);
            return;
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
            scale: Factors::scale(self.factors.0[lane]),
        }
    }

    #[inline(always)]
    fn finish(&self, depth: usize, options: &OptionsOf<Self>, sink: Sink) -> bool {
        let (params, mut total) = (&options.params, self.total);
        total.update(
            #[inline(always)]
            |total, _| {
                let high = total.high + total.low;
                *total = Double { high, low: total.low - (high - total.high) };
            },
        );
        if options.result != DType::F64
            || params.as_logarithm.is_on()
            || !all(|lane| !total.high[lane].is_nan())
            || !all(|lane| self.skipped[lane] == 0)
        {
            return false;
        }
        let (divisor, reciprocal) = (depth as f64, 1.0 / depth as f64);
        let scaled = match (params.keeps_total(), SQUARES) {
            (true, false) => total.high,
            (true, true) => each(|lane| total.high[lane] * self.factors.inverse(lane)),
            (false, true) => each(|lane| total.high[lane].sqrt()),
            (false, false) => each(|lane| total.get(lane).divided(divisor, reciprocal)),
        };
        sink.put(each(|lane| scaled[lane] * self.factors.inverse(lane)))
    }

    #[inline(always)]
    fn joined(&self, _: usize, _: Positions, _: &OptionsOf<Self>) -> Compensated {
        let (mut total, (scale, steps)) = (self.total, self.factors.common());
        if let Some(steps) = steps {
            total.rescale(&steps, SQUARES);
        }
        Compensated {
            total: total.sum(),
            skipped: across(&self.skipped, 0, |a, b| a + b).into(),
            scale,
        }
    }
}

/// Compensated sums of distances from each lane's first number.
pub struct WideVarianceLanes<E, const NORM: bool> {
    pivot: [f64; LANES],
    first: Doubles,
    second: Doubles,
    factors: Factors,
    skipped: [u32; LANES],
    element: PhantomData<E>,
}

super::copy!([E, const NORM: bool] WideVarianceLanes<E, NORM>);

impl<E: Element<Value: Float>, const NORM: bool> Lanes for WideVarianceLanes<E, NORM> {
    type Fold = WideVariance<E, NORM>;
    type Input = E::Value;
    const BATCH: usize = NORMALIZE_EVERY;
    const COPIES_ITSELF: bool = true;

    #[inline(always)]
    fn new(first: Row<Self>, _: &OptionsOf<Self>) -> Self {
        let pivot = each(|lane| first[lane].to_f64());
        let factors = Factors::of(first);
        let (first, second) = (Doubles::ZERO, Doubles::ZERO);
        Self { pivot, first, second, factors, skipped: [0; LANES], element: PhantomData }
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<E::Value>, _: &OptionsOf<Self>) {
        loop {
            let mut next = *self;
            for (_, row) in rows.clone() {
                for (lane, value) in row.iter().enumerate() {
                    next.skipped[lane] += u32::from(SKIP && value.is_nan());
                    let (value, pivot) =
                        against_pivot::<SKIP>(value.to_f64(), &mut next.pivot[lane]);
                    let (mut first, mut second) = (next.first.get(lane), next.second.get(lane));
                    add_distance::<NORM>(
                        [&mut first, &mut second],
                        value,
                        pivot,
                        self.factors.0[lane],
                    );
                    next.first.set(lane, first);
                    next.second.set(lane, second);
                }
            }
            let next = fenced(next);
            // A pivot that came after NaNs may be too large with no distance to show it.
            let mut reach = next.second;
            if SKIP {
                reach.update(
                    #[inline(always)]
                    |reach, lane| {
                        reach.high += (next.pivot[lane] * self.factors.0[lane]).powi(2).max(0.0);
                    },
                );
            }
            if !reach.have_room(true)
                && let Some(steps) = self.factors.make_room(&reach, true)
            {
                self.first.rescale(&steps, false);
                self.second.rescale(&steps, true);
                continue;
            }
            (self.first, self.second) = (next.first.normalized(), next.second.normalized());
            (self.pivot, self.skipped) = (next.pivot, next.skipped);
            return;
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
            first: self.first.get(lane),
            second: self.second.get(lane),
            scale: Factors::scale(self.factors.0[lane]),
        }
    }

    #[inline(always)]
    fn padding(first: E::Value, _: E::Value) -> E::Value {
        first
    }

    #[inline(always)]
    fn finish(&self, depth: usize, options: &OptionsOf<Self>, sink: Sink) -> bool {
        options.result == DType::F64
            && all(|lane| self.skipped[lane] == 0)
            && sink.put(finish_each(
                &Self { skipped: [0; LANES], ..*self },
                depth,
                DType::F64,
                options,
            ))
    }

    #[inline(always)]
    fn joined(&self, len: usize, _: Positions, _: &OptionsOf<Self>) -> WideMoments {
        let (mut first, mut second, (scale, steps)) =
            (self.first, self.second, self.factors.common());
        if let Some(steps) = steps {
            first.rescale(&steps, false);
            second.rescale(&steps, true);
        }
        let count = len as u64 - u64::from(across(&self.skipped, 0, |a, b| a + b));
        WideMoments { count, pivot: self.pivot[0], first: first.sum(), second: second.sum(), scale }
    }
}
