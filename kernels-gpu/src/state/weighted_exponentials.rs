//! logsumexp with weights.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use super::pairs::{one_by_one, operands};
use super::scaled::{Scaled, are_ordinary};
use crate::element::{Element, F64};
use crate::fold::{Count, Fold, Kernels, Positions, Work};
use crate::math::rounding::encode;
use crate::math::{Double, ln_scaled, rarely};
use crate::number::Number;
use crate::ops::logsumexp::{WIDE_LIMIT, wide_power, wide_term};
use crate::options::Options;

/// Σweˣ, and the greatest x. Where that is past [`WIDE_LIMIT`], it is the result.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct WeightedExponentials {
    sum: Scaled,
    peak: f64,
}

/// The fold.
pub struct WeightedLogSumExp<E = F64>(PhantomData<E>);

impl<E: Element<Value = f64>> Fold for WeightedLogSumExp<E> {
    type Element = E;
    type State = WeightedExponentials;
    type Params = ();
    type Exact = Self;
    const IS_BINARY: bool = true;
    const KERNELS: Kernels = Kernels::General;
    const WORK: Work = Work { absorb: 60, batch: 100, merge: 100 };

    #[inline(always)]
    fn identity() -> WeightedExponentials {
        WeightedExponentials { sum: Scaled::zeroed(), peak: f64::NEG_INFINITY }
    }

    #[inline(always)]
    fn absorb(state: &mut Self::State, batch: &mut [f64], _: Positions, options: &Options<()>) {
        let (values, weights) = operands(batch, true, options);
        let mut peak = f64::NEG_INFINITY;
        for (value, &weight) in values.iter_mut().zip(&*weights) {
            *value = if weight == 0.0 { f64::NEG_INFINITY } else { *value };
            peak = if (*value > peak) | value.is_nan() { *value } else { peak };
        }
        state.peak = state.peak.greatest(peak);
        if are_ordinary(weights) && peak.abs() < WIDE_LIMIT {
            // A term that underflows is then negligible, whatever its weight.
            let (power, mut value) = (wide_power(peak), Double::ZERO);
            for (&exponent, &weight) in values.iter().zip(&*weights) {
                value.accumulate(wide_term(exponent, power) * weight);
            }
            state.sum = state.sum + Scaled { value, exponent: power as i64 };
        } else if peak != f64::NEG_INFINITY {
            rarely();
            one_by_one(
                values,
                weights,
                #[inline(always)]
                |value, weight, _| {
                    // Past the limit, only the sign of the greatest term matters.
                    let value = value.clamp(-WIDE_LIMIT, WIDE_LIMIT);
                    let power = wide_power(value);
                    let term =
                        Scaled { value: wide_term(value, power).into(), exponent: power as i64 };
                    state.sum = state.sum + term * weight.into();
                },
            );
        }
    }

    #[inline(always)]
    fn merge(a: Self::State, b: Self::State) -> Self::State {
        WeightedExponentials { sum: a.sum + b.sum, peak: a.peak.greatest(b.peak) }
    }

    #[inline(always)]
    fn finish(state: &Self::State, _: u32, _: Count, options: &Options<()>) -> Option<u64> {
        let Scaled { value: Double { high, low }, exponent } = state.sum.normalized();
        let logarithm =
            ln_scaled(high, exponent as f64) + if high == 0.0 { 0.0 } else { low / high };
        let is_peak =
            state.peak.is_nan() || (state.peak.abs() >= WIDE_LIMIT && !logarithm.is_nan());
        Some(encode(if is_peak { state.peak } else { logarithm }, options.result))
    }
}
