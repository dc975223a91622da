//! logsumexp. The sum of exponentials is kept as a number times a whole power of two, so that
//! rescaling it, when a larger element comes or two states merge, is exact and needs no `exp`.

use core::f64::consts::{LN_2, LOG2_E};
use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use crate::dtype::DType;
use crate::element::{Element, F32, MAX_BATCH};
use crate::fold::{Count, Fold, Kernels, Positions, Work, fill_nans};
use crate::math::{
    Double, LN_2_REST, exp2_f32, fma, fma_f32, ln_narrow, ln_scaled, pow2, rarely, rounding,
};
use crate::number::Number;
use crate::operation::{Choice, Operation, Precision, float_type};
use crate::options::Options;
pub use crate::state::weighted_exponentials::WeightedLogSumExp;

/// ln Σeˣ.
pub const LOGSUMEXP: Operation =
    Operation::new("logsumexp", float_type, |request| match request.precision() {
        Precision::Narrow => Choice::of::<LogSumExp>(()),
        Precision::Wide | Precision::Integer => Choice::of::<WideLogSumExp>(()),
    })
    .with_weights(|_| Choice::of::<WeightedLogSumExp>(()));

/// The result, given the greatest element and the logarithm of the sum of exponentials. That is
/// `None` if the other elements add nothing that the result could show.
#[inline(always)]
fn result(peak: f64, logarithm: Option<f64>, options: &Options<()>) -> u64 {
    // Adding zero turns -0 into the +0 that ln 1 is.
    let value = logarithm.filter(|&logarithm| logarithm > peak).unwrap_or(peak + 0.0);
    rounding::encode(value, options.result)
}

/// `sum * 2^power` is the sum of the exponentials of elements of up to 32 bits.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Exponentials {
    /// The sum, scaled.
    pub sum: f64,
    /// A whole number.
    pub power: f32,
    /// The greatest element.
    pub peak: f32,
}

/// logsumexp with a result of up to 32 bits. A batch's exponentials are taken and summed in `f32`,
/// against the batch's own peak: the terms that matter then have small, accurate arguments.
pub struct LogSumExp<E = F32>(PhantomData<E>);

/// Past this magnitude, the logarithm of any count is under an ulp of the greatest element.
pub const NARROW_LIMIT: f32 = (1 << 29) as f32;

/// A whole number near `value / ln 2`.
#[inline(always)]
pub fn narrow_power(value: f32) -> f32 {
    let shifter = 8_388_608_f32.copysign(value);
    fma_f32(value, LOG2_E as f32, shifter) - shifter
}

/// `exp(value) / 2^power`.
#[inline(always)]
pub fn narrow_term(value: f32, power: f32) -> f32 {
    // Positive, so that -inf stays -inf.
    const REST: f32 = (LOG2_E - LOG2_E as f32 as f64) as f32;
    exp2_f32(fma_f32(value, REST, fma_f32(value, LOG2_E as f32, -power)))
}

/// `2^power` for a whole `power` of at most 0, with no conversion instruction.
#[inline(always)]
fn narrow_step(power: f32) -> f64 {
    f64::from_bits(
        u64::from((power.greatest(-1023.0) + (8_388_608.0 + 1023.0)).to_bits() << 20) << 32,
    )
}

impl<E: Element<Value = f32>> Fold for LogSumExp<E> {
    type Element = E;
    type State = Exponentials;
    type Params = ();
    type Exact = Self;
    const USUAL_RESULT: Option<DType> = Some(E::OWN_RESULT);
    const KERNELS: Kernels = Kernels::common::<E>();
    const WORK: Work = Work { absorb: 8, batch: 35, merge: 30 };

    #[inline]
    fn identity() -> Exponentials {
        Exponentials { sum: 0.0, power: f32::MIN, peak: f32::NEG_INFINITY }
    }

    #[inline]
    fn absorb(
        state: &mut Exponentials,
        batch: &mut [f32],
        _: Positions,
        options: &Options<Self::Params>,
    ) {
        fill_nans(batch, f32::NEG_INFINITY, 0, options);
        let peak = batch[1..].iter().fold(batch[0], |peak, &value| peak.greatest(value));
        if peak.abs() < NARROW_LIMIT {
            let power = narrow_power(peak);
            for value in &mut *batch {
                *value = narrow_term(*value, power);
            }
            // Pairwise, so that each term is rounded at most four times.
            for gap in [8, 4, 2, 1] {
                for index in 0..gap {
                    if index + gap < batch.len() {
                        batch[index] += batch[index + gap];
                    }
                }
            }
            *state = Self::merge(*state, Exponentials { sum: batch[0].into(), power, peak });
        } else {
            state.peak = state.peak.greatest(peak);
        }
    }

    #[inline(always)]
    fn merge(a: Exponentials, b: Exponentials) -> Exponentials {
        let (high, low) = if a.power >= b.power { (a.sum, b.sum) } else { (b.sum, a.sum) };
        let sum = fma(low, narrow_step(-(a.power - b.power).abs()), high);
        Exponentials { sum, power: a.power.greatest(b.power), peak: a.peak.greatest(b.peak) }
    }

    #[inline(always)]
    fn padding(_: f32) -> Option<f32> {
        Some(f32::NEG_INFINITY)
    }

    #[inline]
    fn finish(
        &Exponentials { sum, power, peak }: &Exponentials,
        _: u32,
        _: Count,
        options: &Options<Self::Params>,
    ) -> Option<u64> {
        let needs_sum = peak.abs() < NARROW_LIMIT && sum != f64::from(narrow_term(peak, power));
        Some(result(peak.into(), needs_sum.then(|| ln_narrow(sum, power.into())), options))
    }
}

/// `sum * 2^power` is the sum of the exponentials of some elements.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct WideExponentials {
    /// The sum, scaled.
    pub sum: Double,
    /// A whole number.
    pub power: f64,
    /// The greatest element.
    pub peak: f64,
}

/// logsumexp to `f64` accuracy.
pub struct WideLogSumExp<E = F32>(PhantomData<E>);

/// Past this magnitude, the logarithm of any count is under an ulp of the greatest element.
pub const WIDE_LIMIT: f64 = pow2(58);

/// A whole number near `value / ln 2`.
#[inline(always)]
pub fn wide_power(value: f64) -> f64 {
    let shifter = pow2(52).copysign(value);
    fma(value, LOG2_E, shifter) - shifter
}

/// `2^power` for a whole `power` of at most 0, with no conversion instruction.
#[inline(always)]
fn wide_step(power: f64) -> f64 {
    if power > -1023.0 {
        f64::from_bits((power + (pow2(52) + 1023.0)).to_bits() << 52)
    } else {
        0.0
    }
}

/// `exp(value) / 2^power`, for a `power` of at least `wide_power(value)`.
#[inline(always)]
pub fn wide_term(value: f64, power: f64) -> f64 {
    /// `1 + r + r^2 q(r)`, highest power first, where `q` interpolates at ten Chebyshev nodes. It is
    /// within 2^-55 of `exp` up to ln 2 / 2.
    const SERIES: [f64; 12] = [
        2.510038549551032e-08,
        2.7620088445409746e-07,
        2.7557268459997064e-06,
        2.4801521295954376e-05,
        0.00019841269863053618,
        0.0013888888917213717,
        0.008333333333330062,
        0.04166666666662413,
        0.16666666666666669,
        0.5000000000000001,
        1.0,
        1.0,
    ];
    /// Adding this leaves a small whole number in the low bits.
    const SHIFTER: f64 = 1.5 * pow2(52);
    let own = wide_power(value);
    let rest = fma(own, -LN_2_REST, fma(own, -LN_2, value));
    // Tests and scaling are by integer instructions: those on `f64` are what this waits for.
    // A large rest means that whole numbers are sparse here, and then it is under an ulp of the result.
    let magnitude = |value: f64| (value.to_bits() >> 32) as u32 & i32::MAX as u32;
    let rest = if magnitude(rest) < magnitude(0.75) { rest } else { 0.0 };
    let term = SERIES[1..].iter().fold(SERIES[0], |sum, &coefficient| fma(sum, rest, coefficient));
    let step = (own - power + SHIFTER).to_bits();
    let is_normal = step as i64 > (SHIFTER - 1020.0).to_bits() as i64;
    f64::from_bits(if is_normal { term.to_bits().wrapping_add(step << 52) } else { 0 })
}

impl<E: Element> Fold for WideLogSumExp<E> {
    type Element = E;
    type State = WideExponentials;
    type Params = ();
    type Exact = Self;
    const USUAL_RESULT: Option<DType> = Some(DType::F64);
    const KERNELS: Kernels =
        if matches!(E::OWN_RESULT, DType::F64) { Kernels::All } else { Kernels::General };
    const WORK: Work = Work { absorb: 50, batch: 100, merge: 70 };

    #[inline]
    fn identity() -> WideExponentials {
        WideExponentials { sum: Double::ZERO, power: f64::MIN, peak: f64::NEG_INFINITY }
    }

    #[inline]
    fn absorb(
        state: &mut WideExponentials,
        batch: &mut [E::Value],
        _: Positions,
        options: &Options<Self::Params>,
    ) {
        fill_nans(batch, Number::LOWEST, 0, options);
        let mut values = [0.0; MAX_BATCH];
        let values = &mut values[..batch.len()];
        values.iter_mut().zip(&*batch).for_each(|(wide, value)| *wide = value.to_f64());
        if !values.iter().fold(true, |is_below, &value| is_below & (value <= state.peak)) {
            rarely();
            // The sign of a zero does not matter here, which makes this a third the cost of `greatest`.
            state.peak = values.iter().fold(state.peak, |peak, &value| {
                if (value > peak) | value.is_nan() { value } else { peak }
            });
            if state.peak.abs() < WIDE_LIMIT {
                let power = wide_power(state.peak);
                (state.sum, state.power) =
                    (state.sum.scaled(wide_step(state.power - power)), power);
                // The greatest elements are added apart: their terms would hide small ones beside them.
                let mut peaks = 0_u32;
                for value in &mut *values {
                    peaks += u32::from(*value == state.peak);
                    *value = if *value == state.peak { f64::NEG_INFINITY } else { *value };
                }
                state.sum.accumulate(f64::from(peaks) * wide_term(state.peak, power));
            }
        }
        // With a peak past the limit this may go wrong, but the sum is then not used.
        if state.peak > -WIDE_LIMIT {
            // Four terms share a compensated addition. Pairing them costs 2 of the 8 roundings allowed.
            for first in (0..values.len()).step_by(4) {
                let term = |index: usize| wide_term(values[first + index], state.power);
                let left = values.len() - first;
                let pair = |index: usize| {
                    if index + 1 < left { term(index) + term(index + 1) } else { term(index) }
                };
                state.sum.accumulate(if left > 2 { pair(0) + pair(2) } else { pair(0) });
            }
            state.sum = state.sum.normalized();
        }
    }

    #[inline]
    fn merge(a: WideExponentials, b: WideExponentials) -> WideExponentials {
        let power = a.power.greatest(b.power);
        let sum =
            a.sum.scaled(wide_step(a.power - power)) + b.sum.scaled(wide_step(b.power - power));
        WideExponentials { sum, power, peak: a.peak.greatest(b.peak) }
    }

    #[inline]
    fn finish(
        &WideExponentials { sum, power, peak }: &WideExponentials,
        _: u32,
        _: Count,
        options: &Options<Self::Params>,
    ) -> Option<u64> {
        let logarithm = (peak.abs() < WIDE_LIMIT).then(|| {
            let greatest = wide_term(peak, power);
            let rest = (sum.high - greatest) + sum.low;
            // Beside a result near 0, the other terms show however small they are.
            let is_slight = rest < pow2(-20);
            let share = if is_slight { rest } else { sum.low } / sum.high;
            match is_slight {
                true => peak + fma(share * share, fma(share, 1.0 / 3.0, 0.5), share),
                false => ln_scaled(sum.high, power) + share,
            }
        });
        Some(result(peak, logarithm, options))
    }
}
