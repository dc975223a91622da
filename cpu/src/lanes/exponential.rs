//! logsumexp, with exponentials that vectorise.

use std::f64::consts::{LN_2, LOG2_E};

use warpfold_kernels::dtype::DType;
use warpfold_kernels::element::{F32, F64};
use warpfold_kernels::fold::{Fold, Positions};
use warpfold_kernels::math::{Double, fma_f32, ln_narrow, pow2};
use warpfold_kernels::number::Number;
use warpfold_kernels::ops::logsumexp::{
    Exponentials, LogSumExp, NARROW_LIMIT, WIDE_LIMIT, WideExponentials, WideLogSumExp,
    narrow_power, narrow_term, wide_power, wide_term,
};

use super::doubles::Doubles;
use super::{LANES, Lanes, OptionsOf, Row, Rows, TWO_PASS_BATCH, all, each, fenced, tree};
use crate::output::Sink;

/// Each lane's `sum * 2^power(peak)` is the sum of its exponentials.
#[derive(Clone, Copy)]
pub struct LogSumExpLanes {
    sum: [f64; LANES],
    peak: [f32; LANES],
}

/// The greater value. A NaN `value` wins unless `SKIP`, and then stays.
#[inline(always)]
fn higher<V: Number, const SKIP: bool>(peak: V, value: V) -> V {
    if (value > peak) | (!SKIP & value.is_nan()) { value } else { peak }
}

/// The fold's power for a peak, kept finite while a lane has seen only -inf.
#[inline(always)]
fn power(peak: f32) -> f32 {
    narrow_power(if peak > -NARROW_LIMIT { peak } else { -NARROW_LIMIT })
}

/// `2^power` for a whole `power` of at most 0; or 0 if that is NaN, or too small to matter.
#[inline(always)]
fn step(power: f32) -> f32 {
    // Well short of subnormals, which are slow.
    let power = if power > -100.0 { power } else { -127.0 };
    f32::from_bits((power + (8_388_608.0 + 127.0)).to_bits() << 23)
}

/// `exp(value) / 2^power`, for a `power` of at least `narrow_power(value)`. NaN gives 0.
#[inline(always)]
fn term(value: f32, power: f32) -> f32 {
    /// The Taylor series to degree 7 is within 2^-27 of `2^x` up to 1/2.
    const SERIES: [f32; 8] = {
        let (mut series, mut degree, mut coefficient) = ([1.0; 8], 1, 1.0);
        while degree < series.len() {
            coefficient *= LN_2 / degree as f64;
            series[degree] = coefficient as f32;
            degree += 1;
        }
        series
    };
    const REST: f32 = (LOG2_E - LOG2_E as f32 as f64) as f32;
    let own = narrow_power(value);
    let rest = fma_f32(value, REST, fma_f32(value, LOG2_E as f32, -own));
    // A large rest means that whole numbers are sparse here, and then it is under an ulp of the result.
    let rest = if rest.abs() < 1.0 { rest } else { 0.0 };
    let mut series = SERIES[7];
    for degree in (0..7).rev() {
        series = fma_f32(series, rest, SERIES[degree]);
    }
    series * step(own - power)
}

#[inline(always)]
fn exponentials(sum: f64, peak: f32) -> Exponentials {
    if peak.abs() < NARROW_LIMIT {
        let power = narrow_power(peak);
        // The fold knows a peak that stands alone by its own exponential of it.
        let sum =
            if sum == f64::from(term(peak, power)) { narrow_term(peak, power).into() } else { sum };
        Exponentials { sum, power, peak }
    } else {
        Exponentials { peak, ..LogSumExp::<F32>::identity() }
    }
}

impl Lanes for LogSumExpLanes {
    type Fold = LogSumExp<F32>;
    type Input = f32;
    const BATCH: usize = TWO_PASS_BATCH;

    #[inline(always)]
    fn new(_: Row<Self>, _: &OptionsOf<Self>) -> Self {
        Self { sum: [0.0; LANES], peak: [f32::NEG_INFINITY; LANES] }
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<f32>, _: &OptionsOf<Self>) {
        let before = self.peak;
        for (_, row) in rows.clone() {
            self.peak = each(|lane| higher::<_, SKIP>(self.peak[lane], row[lane]));
        }
        let powers = fenced(each(|lane| power(self.peak[lane])));
        let steps = fenced(each(|lane| step(power(before[lane]) - powers[lane])));
        self.sum = each(|lane| self.sum[lane] * f64::from(steps[lane]));
        for (_, row) in rows {
            let terms = fenced(each(
                #[inline(always)]
                |lane| term(row[lane], powers[lane]),
            ));
            self.sum = each(|lane| self.sum[lane] + f64::from(terms[lane]));
        }
    }

    #[inline(always)]
    fn state(
        &self,
        lane: usize,
        _: usize,
        _: impl Fn(u32) -> i64,
        _: &OptionsOf<Self>,
    ) -> Exponentials {
        exponentials(self.sum[lane], self.peak[lane])
    }

    #[inline(always)]
    fn padding(_: f32, _: f32) -> f32 {
        f32::NEG_INFINITY
    }

    #[inline(always)]
    fn finish(&self, _: usize, options: &OptionsOf<Self>, sink: Sink) -> bool {
        // Whichever exponential is taken of a peak, it cannot be mistaken for a sum this far above it.
        let alone = fenced(each(
            #[inline(always)]
            |lane| term(self.peak[lane], power(self.peak[lane])) * (1.0 + 4.0 * f32::EPSILON),
        ));
        let is_plain = |lane: usize| {
            (self.peak[lane].abs() < NARROW_LIMIT) & (self.sum[lane] > alone[lane].into())
        };
        options.result == DType::F32
            && all(is_plain)
            && sink.put(each(
                #[inline(always)]
                |lane| {
                    let peak = self.peak[lane];
                    let logarithm = ln_narrow(self.sum[lane], narrow_power(peak).into());
                    if logarithm > peak.into() { logarithm as f32 } else { peak + 0.0 }
                },
            ))
    }

    #[inline(always)]
    fn joined(&self, _: usize, _: Positions, _: &OptionsOf<Self>) -> Exponentials {
        let peak = tree(self.peak, higher::<_, false>);
        let sums =
            each(|lane| self.sum[lane] * f64::from(step(power(self.peak[lane]) - power(peak))));
        exponentials(tree(sums, |a, b| a + b), peak)
    }
}

/// As [`LogSumExpLanes`], to `f64` accuracy.
#[derive(Clone, Copy)]
pub struct WideLogSumExpLanes {
    sum: Doubles,
    peak: [f64; LANES],
}

impl WideLogSumExpLanes {
    /// As [`power`].
    #[inline(always)]
    fn power(peak: f64) -> f64 {
        wide_power(if peak > -WIDE_LIMIT { peak } else { -WIDE_LIMIT })
    }

    /// What brings each lane's sum to these `powers`.
    #[inline(always)]
    fn steps(&self, powers: [f64; LANES]) -> [f64; LANES] {
        each(|lane| {
            let power = Self::power(self.peak[lane]) - powers[lane];
            let power = if power > -1023.0 { power } else { -1023.0 };
            f64::from_bits((power + (pow2(52) + 1023.0)).to_bits() << 52)
        })
    }

    #[inline(always)]
    fn exponentials(sum: Double, peak: f64) -> WideExponentials {
        match peak.abs() < WIDE_LIMIT {
            true => WideExponentials { sum, power: wide_power(peak), peak },
            false => WideExponentials { peak, ..WideLogSumExp::<F64>::identity() },
        }
    }
}

impl Lanes for WideLogSumExpLanes {
    type Fold = WideLogSumExp<F64>;
    type Input = f64;
    const BATCH: usize = TWO_PASS_BATCH;
    const COMPILES_SKIP: bool = false;

    #[inline(always)]
    fn new(_: Row<Self>, _: &OptionsOf<Self>) -> Self {
        Self { sum: Doubles::ZERO, peak: [f64::NEG_INFINITY; LANES] }
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<f64>, options: &OptionsOf<Self>) {
        let (mut peak, skips_nan) = (self.peak, options.skip_nan.is_on());
        let counted =
            |value: f64| if skips_nan & value.is_nan() { f64::NEG_INFINITY } else { value };
        for (_, row) in rows.clone() {
            peak = each(|lane| higher::<_, false>(peak[lane], counted(row[lane])));
        }
        let powers = each(|lane| Self::power(peak[lane]));
        self.sum.rescale(&self.steps(powers), false);
        for (_, row) in rows {
            // The exponential wants a number that is not far below the limit.
            let row =
                each(
                    |lane| {
                        if row[lane] > -2.0 * WIDE_LIMIT { row[lane] } else { -2.0 * WIDE_LIMIT }
                    },
                );
            self.sum.update(
                #[inline(always)]
                |sum, lane| sum.accumulate(wide_term(row[lane], powers[lane])),
            );
        }
        (self.sum, self.peak) = (self.sum.normalized(), peak);
    }

    #[inline(always)]
    fn state(
        &self,
        lane: usize,
        _: usize,
        _: impl Fn(u32) -> i64,
        _: &OptionsOf<Self>,
    ) -> WideExponentials {
        Self::exponentials(self.sum.get(lane), self.peak[lane])
    }

    #[inline(always)]
    fn padding(_: f64, _: f64) -> f64 {
        f64::NEG_INFINITY
    }

    #[inline(always)]
    fn joined(&self, _: usize, _: Positions, _: &OptionsOf<Self>) -> WideExponentials {
        let (mut sum, peak) = (self.sum, tree(self.peak, higher::<_, false>));
        sum.rescale(&self.steps([Self::power(peak); LANES]), false);
        Self::exponentials(sum.sum(), peak)
    }
}
