//! Variances to `f64` accuracy: the fold's own arithmetic, lane by lane.

use std::marker::PhantomData;

use warpfold_kernels::dtype::DType;
use warpfold_kernels::element::Element;
use warpfold_kernels::fold::Positions;
use warpfold_kernels::math::pow2;
use warpfold_kernels::number::Number;
use warpfold_kernels::state::total::Float;
use warpfold_kernels::state::wide::{Scale, WideMoments, WideVariance, add_distance};

use super::doubles::Doubles;
use super::narrow::against_pivot;
use super::{LANES, Lanes, OptionsOf, Row, Rows, across, all, each, fenced, finish_each, tree};
use crate::output::Sink;

/// Rows between normalisations of the sums.
const NORMALIZE_EVERY: usize = 32;

/// What sums of scaled squares stay under.
const LIMIT: f64 = pow2(800);

/// Whether every lane is under the [`LIMIT`]. It tests bits, which vectorises best.
#[inline(always)]
fn have_room(sums: &Doubles) -> bool {
    let excess = |part: f64| (LIMIT.to_bits() - 1).wrapping_sub(part.abs().to_bits());
    let excesses = each(|lane| excess(sums.high[lane]) | excess(sums.low[lane]));
    across(&excesses, 0, |a, b| a | b) >> 63 == 0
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

    /// Moves on a scale the lanes whose `sums` of squares are too large or not
    /// finite. If there are any, returns what each lane's factor was multiplied by.
    #[inline(never)]
    fn make_room(&mut self, sums: &Doubles) -> Option<[f64; LANES]> {
        let stays = |lane: usize| {
            sums.high[lane].abs() + sums.low[lane].abs() < LIMIT || self.0[lane] == Self::LEAST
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
            if !have_room(&reach)
                && let Some(steps) = self.factors.make_room(&reach)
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
            padding: 0,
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
        WideMoments {
            count,
            pivot: self.pivot[0],
            first: first.sum(),
            second: second.sum(),
            scale,
            padding: 0,
        }
    }
}
