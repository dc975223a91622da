//! Sums and variances of floats of up to 32 bits, in plain `f64` arithmetic.

use warpfold_kernels::dtype::DType;
use warpfold_kernels::element::F32;
use warpfold_kernels::fold::Positions;
use warpfold_kernels::math::{Double, fma, pow2};
use warpfold_kernels::number::Number;
use warpfold_kernels::state::accumulator::Term;
use warpfold_kernels::state::bracket::{Bracket, Total, quick_verdict};
use warpfold_kernels::state::moments::{Moments, Variance};

use super::{
    LANES, Lanes, OptionsOf, Row, Rows, TWO_PASS_BATCH, across, all, each, fenced, finish_each,
    or_filler, tree,
};
use crate::cells::Maker;
use crate::cells::totals::TotalCell;
use crate::output::Sink;

/// Sums rounded to nearest, with what it takes to bound their error or to prove that there is none.
#[derive(Clone, Copy)]
pub struct TotalLanes<const SQUARES: bool> {
    sum: [f64; LANES],
    /// The bits of the greatest magnitude. A sum of squares is its own bound and needs none.
    peak: [u32; LANES],
    /// The least [`grain`].
    grain: [u32; LANES],
    skipped: [u32; LANES],
}

/// The bits of a float no greater than the lowest set bit of `magnitude`, less one so that zero
/// comes last.
#[inline(always)]
fn grain(magnitude: u32) -> u32 {
    let without_lowest = f32::from_bits(magnitude & magnitude.wrapping_sub(1));
    (f32::from_bits(magnitude) - without_lowest).to_bits().wrapping_sub(1)
}

/// One or more lanes of [`TotalLanes`], added up.
struct Rounded {
    sum: f64,
    peak: u32,
    grain: u32,
    skipped: u32,
}

impl Rounded {
    /// Bounds on the total of `2^levels` lanes of up to `depth` terms each, added pairwise.
    #[inline(always)]
    fn bracket<const SQUARES: bool>(self, depth: usize, levels: u32) -> Bracket {
        let (sum, depth) = (self.sum, f64::from(depth as u32));
        let grain = f64::from(f32::from_bits(self.grain.wrapping_add(1)));
        // No partial sum within a lane, and none at all, is above these.
        let in_lane = if SQUARES { sum } else { depth * f64::from(f32::from_bits(self.peak)) };
        let in_all = if SQUARES { sum } else { in_lane * pow2(levels as i32) };
        // Every term is a multiple of one power of two, so sums under 2^53 of it are exact.
        let exact_to = pow2(52) * if SQUARES { grain * grain } else { grain };
        // Each level of inexact additions errs by at most 2^-53 of `in_all`. Two more cover the
        // second-order terms and the rounding of the bounds, and make those strict.
        let roundings = f64::from(levels + 2) + if in_lane <= exact_to { 0.0 } else { depth };
        let is_exact = (in_all <= exact_to) | !sum.is_finite();
        let error = if is_exact { 0.0 } else { roundings * pow2(-53) * in_all };
        Bracket { low: sum - error, high: sum + error, skipped: self.skipped.into() }
    }
}

impl<const SQUARES: bool> TotalLanes<SQUARES> {
    /// Whether every sum of `depth` terms is exact and finite, with none left out. Short ones nearly
    /// always are. It asks more than [`Rounded::bracket`] does, but only of the floats' bits.
    #[inline(always)]
    fn are_exact(&self, depth: usize) -> bool {
        let binades = (51 - depth.ilog2()) << 23;
        all(|lane| {
            // The bits of a subnormal are not its logarithm.
            let is_narrow =
                self.peak[lane].saturating_sub(binades).max(1 << 23) <= self.grain[lane];
            is_narrow & (self.peak[lane] < f32::INFINITY.to_bits()) & (self.skipped[lane] == 0)
        })
    }
}

impl<const SQUARES: bool> Lanes for TotalLanes<SQUARES>
where
    f32: Term<SQUARES>,
{
    type Fold = Total<F32, SQUARES>;
    type Input = f32;
    const BATCH: usize = TWO_PASS_BATCH;
    const CELLS: Maker = Maker::of::<TotalCell<SQUARES>, f32>();

    #[inline(always)]
    fn new(_: Row<Self>, _: &OptionsOf<Self>) -> Self {
        Self { sum: [0.0; LANES], peak: [0; LANES], grain: [u32::MAX; LANES], skipped: [0; LANES] }
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<f32>, options: &OptionsOf<Self>) {
        // Two loops, because one would get vectors of four lanes for the 32-bit fields too.
        for (_, row) in rows.clone() {
            for (lane, &value) in row.iter().enumerate() {
                let value = or_filler::<_, SKIP>(value, 0.0, &mut self.skipped[lane]);
                let magnitude = value.abs().to_bits();
                self.grain[lane] = self.grain[lane].min(grain(magnitude));
                if !SQUARES {
                    self.peak[lane] = self.peak[lane].max(magnitude);
                }
            }
        }
        for (_, row) in rows {
            for (sum, &value) in self.sum.iter_mut().zip(&row) {
                let value = or_filler::<_, SKIP>(value, 0.0, &mut 0);
                if SQUARES {
                    *sum = fma(value.into(), value.into(), *sum);
                } else {
                    *sum += f64::from(value.abs_if(options.params.of_magnitudes.is_on()));
                }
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
    ) -> Bracket {
        let Self { sum, peak, grain, skipped } = self;
        Rounded { sum: sum[lane], peak: peak[lane], grain: grain[lane], skipped: skipped[lane] }
            .bracket::<SQUARES>(depth, 0)
    }

    #[inline(always)]
    fn finish(&self, depth: usize, options: &OptionsOf<Self>, sink: Sink) -> bool {
        let params = &options.params;
        if options.result != DType::F32 || params.as_logarithm.is_on() {
            return false;
        }
        if !SQUARES && self.are_exact(depth) {
            // As in the fold's `finish`, the quotient may be rounded twice.
            let (divisor, reciprocal) = (depth as f64, 1.0 / depth as f64);
            let mean = |lane: usize| Double::from(self.sum[lane]).divided(divisor, reciprocal);
            return sink.put(match params.as_mean.is_on() {
                true => each(|lane| mean(lane) as f32),
                false => each(|lane| self.sum[lane] as f32),
            });
        }
        let (mut low, mut high) = ([0.0; LANES], [0.0; LANES]);
        for lane in 0..LANES {
            let bracket = self.state(lane, depth, |_| 0, options);
            (low[lane], high[lane]) = (bracket.low, bracket.high);
        }
        let (low, high) = fenced((low, high));
        let (mut results, mut are_settled) = ([0.0; LANES], true);
        // A loop for each case, since one with a branch would not become vector instructions.
        macro_rules! each_lane {
            (|$lane:ident| $divisor:expr, $is_root:expr) => {
                for $lane in 0..LANES {
                    let (result, is_settled) =
                        quick_verdict((low[$lane], high[$lane]), $divisor, $is_root);
                    (results[$lane], are_settled) = (result, are_settled & is_settled);
                }
            };
        }
        if params.keeps_total() {
            each_lane!(|lane| None, false);
        } else if SQUARES {
            each_lane!(|lane| None, true);
        } else {
            let counts = each(|lane| f64::from(depth as i32 - self.skipped[lane] as i32));
            each_lane!(|lane| Some((counts[lane], 1.0 / counts[lane])), false);
        }
        are_settled && sink.put(results)
    }

    #[inline(always)]
    fn joined(&self, len: usize, _: Positions, _: &OptionsOf<Self>) -> Bracket {
        Rounded {
            sum: tree(self.sum, |a, b| a + b),
            peak: across(&self.peak, 0, u32::max),
            grain: across(&self.grain, u32::MAX, u32::min),
            skipped: across(&self.skipped, 0, |a, b| a + b),
        }
        .bracket::<SQUARES>(len.div_ceil(LANES), LANES.ilog2())
    }
}

/// Sums of distances from each lane's first number. Cancellation costs at most a factor of the
/// count, which is at most 2^12 of the 2^29 that `f64` has to spare.
#[derive(Clone, Copy)]
pub struct VarianceLanes {
    pivot: [f64; LANES],
    first: [f64; LANES],
    second: [f64; LANES],
    skipped: [u32; LANES],
}

/// `value`, or the lane's pivot if it is a NaN to leave out; and that pivot, which stays NaN until
/// a number comes. Both are 0 until then.
#[inline(always)]
pub(super) fn against_pivot<const SKIP: bool>(value: f64, pivot: &mut f64) -> (f64, f64) {
    if !SKIP {
        return (value, *pivot);
    }
    *pivot = if pivot.is_nan() { value } else { *pivot };
    let pivot = if pivot.is_nan() { 0.0 } else { *pivot };
    (if value.is_nan() { pivot } else { value }, pivot)
}

impl Lanes for VarianceLanes {
    type Fold = Variance<F32>;
    type Input = f32;

    #[inline(always)]
    fn new(first: Row<Self>, _: &OptionsOf<Self>) -> Self {
        let pivot = each(|lane| first[lane].into());
        Self { pivot, first: [0.0; LANES], second: [0.0; LANES], skipped: [0; LANES] }
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<f32>, _: &OptionsOf<Self>) {
        for (_, row) in rows {
            for (lane, &value) in row.iter().enumerate() {
                self.skipped[lane] += u32::from(SKIP && value.is_nan());
                let (value, pivot) = against_pivot::<SKIP>(value.into(), &mut self.pivot[lane]);
                let distance = value - pivot;
                self.first[lane] += distance;
                self.second[lane] = fma(distance, distance, self.second[lane]);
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
    ) -> Moments {
        let count = depth as u64 - u64::from(self.skipped[lane]);
        let pivot = if count == 0 { 0.0 } else { self.pivot[lane] };
        Moments { count, pivot, first: self.first[lane], second: self.second[lane] }
    }

    #[inline(always)]
    fn padding(first: f32, _: f32) -> f32 {
        first
    }

    #[inline(always)]
    fn finish(&self, depth: usize, options: &OptionsOf<Self>, sink: Sink) -> bool {
        options.result == DType::F32 && all(|lane| self.skipped[lane] == 0) && {
            let bits =
                finish_each(&Self { skipped: [0; LANES], ..*self }, depth, DType::F32, options);
            sink.put(each(|lane| bits[lane] as u32))
        }
    }

    #[inline(always)]
    fn joined(&self, len: usize, _: Positions, _: &OptionsOf<Self>) -> Moments {
        Moments {
            count: len as u64 - u64::from(across(&self.skipped, 0, |a, b| a + b)),
            pivot: self.pivot[0],
            first: tree(self.first, |a, b| a + b),
            second: tree(self.second, |a, b| a + b),
        }
    }
}
