//! Sums and sums of squares whose input or result is `f64`: a rounded sum, and a [`Bracket`] on what
//! its roundings lost.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use super::accumulator::Term;
use super::bracket::Bracket;
use super::exact::ExactTotal;
use super::total::{Mean, TotalParams, wide_kernels};
use crate::dtype::DType;
use crate::element::Element;
use crate::fold::{Count, Fold, Kernels, Positions, Work, fill_nans, is_list_class};
use crate::math::rounding::encode;
use crate::math::{Double, exponent_field, fma, ln, pow2, rarely, rough_reciprocal, sqrt};
use crate::number::Number;
use crate::options::Options;

/// The square of a smaller number may have bits that no `f64` has.
pub const LEAST_SQUARED: f64 = pow2(-485);
/// A smaller total's quotient or root is left to the exact path, since its corrections may underflow.
const LEAST_TOTAL: f64 = pow2(-800);
/// A count under this, times a few bits, is an `f64` with bits to spare. A remainder that differs from
/// that product is too far from it for the rounded correction to land on a midpoint.
const SAFE_DIVISORS: u64 = 1 << 40;

/// The total is `sum` plus something within `rest`. If a sum of finite terms has overflowed, the
/// bounds are NaN.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Compensated {
    /// The rounded sum. It is not finite only if some element is not, and is then the total.
    pub sum: f64,
    /// What that lacks, and the NaNs left out.
    pub rest: Bracket,
}

/// `value` if it is an infinity or NaN, and otherwise zero.
#[inline(always)]
pub fn non_finite_part(value: f64) -> f64 {
    if value.abs() < f64::INFINITY { 0.0 } else { value }
}

/// A result rounds as `near` plus something from `low` to `high` does. They are NaN if nothing is known.
#[derive(Clone, Copy)]
pub struct Estimate {
    near: f64,
    low: f64,
    high: f64,
}

impl Estimate {
    /// `near + correction`, within `slack` unless it `is_exact`, for a result of `total`.
    #[inline(always)]
    fn around(total: f64, near: f64, correction: f64, slack: f64, is_exact: bool) -> Self {
        let slack = if is_exact { 0.0 } else { slack + f64::MIN_POSITIVE };
        let is_sound = (total.abs() >= LEAST_TOTAL) | ((total == 0.0) & is_exact);
        let correction = if is_sound { correction } else { f64::NAN };
        Self { near, low: correction - slack, high: correction + slack }
    }

    /// The nearest `f64`, and whether it is surely that of the result.
    #[inline(always)]
    pub fn nearest_f64(self) -> (f64, bool) {
        (self.near + self.high, self.near + self.low == self.near + self.high)
    }

    /// The bits of the result, if there is no doubt of them.
    #[inline(always)]
    fn encode(self, dtype: DType) -> Option<u64> {
        if dtype == DType::F64 {
            let (value, is_settled) = self.nearest_f64();
            return is_settled.then_some(value.to_bits());
        }
        rarely();
        let end = |correction: f64| encode(Double::sum(self.near, correction).to_odd(), dtype);
        (self.near + self.low <= self.near + self.high && end(self.low) == end(self.high))
            .then(|| end(self.high))
    }
}

/// The estimates have no branch, so that a CPU can make them in vectors.
impl Compensated {
    #[inline(always)]
    fn add(&mut self, term: f64) {
        let sum = Double::sum(self.sum, term);
        self.sum = sum.high;
        self.rest.add(sum.low);
    }

    /// Whether an infinity or NaN has come into the sum, from an element or by overflow.
    #[inline(always)]
    fn has_left_range(&self) -> bool {
        exponent_field(self.sum) == 0x7ff
    }

    /// The greatest that the total can be, and how much less it may be.
    #[inline(always)]
    fn top_and_width(&self) -> (Double, f64) {
        (Double::sum(self.sum, self.rest.high), self.rest.high - self.rest.low)
    }

    /// Of the total.
    #[inline(always)]
    pub fn total(&self) -> Estimate {
        Estimate { near: self.sum, low: self.rest.low, high: self.rest.high }
    }

    /// Of the total over a `divisor` under 2^40, given with its reciprocal.
    #[inline(always)]
    pub fn quotient(&self, (divisor, reciprocal): (f64, f64)) -> Estimate {
        let (top, width) = self.top_and_width();
        let near = top.high * reciprocal;
        let remainder = Double::sum(fma(-near, divisor, top.high), top.low);
        let correction = Double::from(remainder.high).divided(divisor, reciprocal);
        let underflows = (correction == 0.0) & (remainder.high != 0.0);
        let is_exact = (width == 0.0) & (remainder.low == 0.0) & !underflows;
        let slack = fma(correction.abs(), pow2(-50), 2.0 * width * reciprocal);
        Estimate::around(top.high, near, correction, slack, is_exact)
    }

    /// Of the root of the total.
    #[inline(always)]
    pub fn root(&self) -> Estimate {
        let (top, width) = self.top_and_width();
        let near = sqrt(top.high);
        let remainder = fma(-near, near, top.high) + top.low;
        let guess = rough_reciprocal(near);
        let reciprocal = fma(guess, fma(-near, guess, 1.0), guess);
        let correction = if remainder == 0.0 { 0.0 } else { 0.5 * remainder * reciprocal };
        let slack = fma(correction.abs(), pow2(-36), 2.0 * width * reciprocal);
        Estimate::around(top.high, near, correction, slack, (width == 0.0) & (remainder == 0.0))
    }
}

/// sum, mean, l1 and logsum; with `SQUARES`, sumsq and l2.
pub struct WideTotal<E, const SQUARES: bool>(PhantomData<E>);

impl<E: Element<Value: Term<SQUARES>>, const SQUARES: bool> Fold for WideTotal<E, SQUARES> {
    type Element = E;
    type State = Compensated;
    type Params = TotalParams;
    type Exact = ExactTotal<E, SQUARES>;
    const USUAL_RESULT: Option<DType> = Some(DType::F64);
    const KERNELS: Kernels = wide_kernels::<E>();
    const WORK: Work = Work { absorb: 14, batch: 35, merge: 60 };
    const MAY_DOUBT: bool = true;
    const TAKES_LISTS: bool = is_list_class::<E>();

    #[inline]
    fn identity() -> Compensated {
        Compensated::zeroed()
    }

    #[inline]
    fn absorb(
        state: &mut Compensated,
        batch: &mut [E::Value],
        _: Positions,
        options: &Options<Self::Params>,
    ) {
        state.rest.skipped = fill_nans(batch, Number::ZERO, state.rest.skipped, options);
        let as_magnitudes = options.params.of_magnitudes.is_on();
        let (before, mut underflows) = (state.sum, false);
        for value in &*batch {
            if SQUARES {
                let square = Double::product(value.to_f64(), value.to_f64());
                state.add(square.high);
                if E::SIZE == 8 {
                    state.rest.add(square.low);
                    underflows |= (value.to_f64().abs() < LEAST_SQUARED) & (*value != Number::ZERO);
                }
            } else {
                state.add(value.abs_if(as_magnitudes).to_f64());
            }
        }
        if E::SIZE == 8 && (underflows | state.has_left_range()) {
            rarely();
            let unknown = Bracket { low: -f64::MIN_POSITIVE, high: f64::MIN_POSITIVE, skipped: 0 };
            state.rest = state.rest.merge(unknown);
            if state.has_left_range() {
                let term = |value: &E::Value| value.abs_if(SQUARES | as_magnitudes).to_f64();
                let parts = batch.iter().map(term).map(non_finite_part);
                state.sum = parts.fold(non_finite_part(before), |sum, part| sum + part);
            }
        }
    }

    #[inline]
    fn merge(a: Compensated, b: Compensated) -> Compensated {
        let mut merged = Compensated { sum: a.sum, rest: a.rest.merge(b.rest) };
        merged.add(b.sum);
        if E::SIZE == 8 && merged.has_left_range() {
            merged.sum = non_finite_part(a.sum) + non_finite_part(b.sum);
        }
        merged
    }

    #[inline(always)]
    fn padding(_: E::Value) -> Option<E::Value> {
        Some(Number::ZERO)
    }

    #[inline]
    fn finish(
        state: &Compensated,
        _: u32,
        count: Count,
        options: &Options<Self::Params>,
    ) -> Option<u64> {
        let (params, skipped) = (&options.params, state.rest.skipped);
        if state.has_left_range() | (count.elements == skipped) {
            rarely();
            let value = params.of_zero_or_non_finite(state.sum, count.elements - skipped);
            return Some(encode(value, options.result));
        }
        let estimate = if SQUARES && params.as_root.is_on() {
            state.root()
        } else if !SQUARES && params.as_mean.is_on() {
            (count.elements < SAFE_DIVISORS).then(|| state.quotient(count.divisor(skipped)))?
        } else if !SQUARES && params.as_logarithm.is_on() {
            let (total, is_settled) = state.total().nearest_f64();
            return (is_settled & total.is_finite()).then(|| encode(ln(total), options.result));
        } else {
            state.total()
        };
        estimate.encode(options.result)
    }
}

impl<E: Element<Value: Term<false>>> Mean for WideTotal<E, false> {}
