//! Totals whose input or result is `f64`. A processor cannot cheaply round both ways, so the bounds
//! on what a sum lacks come from the sizes of its elements.

use warpfold_kernels::dtype::DType;
use warpfold_kernels::element::Element;
use warpfold_kernels::fold::Positions;
use warpfold_kernels::math::{Double, pow2};
use warpfold_kernels::number::Number;
use warpfold_kernels::state::accumulator::Term;
use warpfold_kernels::state::bracket::Bracket;
use warpfold_kernels::state::compensated::{
    Compensated, Estimate, LEAST_SQUARED, WideTotal, non_finite_part,
};

use std::marker::PhantomData;

use super::doubles::Doubles;
use super::{
    LANES, Lanes, OptionsOf, Row, Rows, TWO_PASS_BATCH, across, all, each, fenced, or_filler, tree,
};
use crate::cells::Maker;
use crate::cells::totals::WideTotalCell;
use crate::output::Sink;

const FRACTION: u64 = (1 << 52) - 1;

/// Rounded sums and the rounded sums of their errors, with what it takes to bound the error of those
/// or to prove that there is none.
pub struct WideTotalLanes<E, const SQUARES: bool> {
    total: Doubles,
    /// The bits of the greatest magnitude. A sum of squares is its own bound, and has here every bit
    /// that is set in any element.
    marks: [u64; LANES],
    /// Just under the least magnitude that is not zero.
    least: [f64; LANES],
    skipped: [u32; LANES],
    element: PhantomData<E>,
}

super::copy!([E, const SQUARES: bool] WideTotalLanes<E, SQUARES>);

/// The lesser of two numbers, or `so_far` if `next` is NaN: one instruction.
#[inline(always)]
fn lower(so_far: f64, next: f64) -> f64 {
    if next < so_far { next } else { so_far }
}

#[inline(always)]
fn marked<const SQUARES: bool>(marks: u64, magnitude: u64) -> u64 {
    let (peak, next) = (f64::from_bits(marks), f64::from_bits(magnitude));
    if SQUARES { marks | magnitude } else { if next > peak { next } else { peak }.to_bits() }
}

/// One or more lanes of [`WideTotalLanes`], added up.
struct Rounded {
    total: Double,
    marks: u64,
    least: f64,
    skipped: u32,
}

impl Rounded {
    /// The state of `2^levels` lanes of up to `depth` terms each, added pairwise.
    #[inline(always)]
    fn state<const SQUARES: bool>(self, depth: usize, levels: u32) -> Compensated {
        let Self { total, marks, least, skipped } = self;
        let (depth, additions) = (f64::from(depth as u32), f64::from(depth as u32 + levels + 2));
        // Each addition leaves at most 2^-53 of a partial sum to the low part, which stays under this.
        let reach = match SQUARES {
            true => additions * pow2(-53) * total.high,
            false => additions * depth * pow2(levels as i32 - 53) * f64::from_bits(marks),
        };
        // Every term is a multiple of one power of two, so sums up to 2^53 of it are exact.
        let underflows = SQUARES & (least < LEAST_SQUARED);
        let exact_to = if SQUARES {
            let (fraction, one) = (marks & FRACTION, 1_f64.to_bits());
            let lowest = f64::from_bits(one | fraction & fraction.wrapping_neg()) - 1.0;
            let grain = least * if fraction == 0 { 1.0 } else { lowest };
            grain * grain * pow2(51)
        } else {
            least
        };
        let is_exact = (reach <= exact_to) & (reach < f64::INFINITY) & !underflows;
        let error = if is_exact { 0.0 } else { additions * pow2(-52) * reach };
        let error = if underflows { error + pow2(-1000) } else { error };
        let (low, high) = (total.low - error, total.low + error);
        Compensated { sum: total.high, rest: Bracket { low, high, skipped: skipped.into() } }
    }
}

impl<E: Element<Value: Term<SQUARES>>, const SQUARES: bool> Lanes for WideTotalLanes<E, SQUARES> {
    type Fold = WideTotal<E, SQUARES>;
    type Input = E::Value;
    const BATCH: usize = TWO_PASS_BATCH;
    const CELLS: Maker = Maker::of::<WideTotalCell<E, SQUARES>, E::Value>();
    const COPIES_ITSELF: bool = true;

    #[inline(always)]
    fn new(_: Row<Self>, _: &OptionsOf<Self>) -> Self {
        let (total, least) = (Doubles::ZERO, [f64::INFINITY; LANES]);
        Self { total, marks: [0; LANES], least, skipped: [0; LANES], element: PhantomData }
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<E::Value>, options: &OptionsOf<Self>) {
        let as_magnitudes = options.params.of_magnitudes.is_on();
        let counted = |value: E::Value| or_filler::<_, SKIP>(value, Number::ZERO, &mut 0).to_f64();
        // Two loops, because the fields of both do not fit in the registers.
        let mut total = self.total;
        for (_, row) in rows.clone() {
            total.update(
                #[inline(always)]
                |total, lane| match SQUARES {
                    true => total.accumulate_square(counted(row[lane])),
                    false => total.accumulate(counted(row[lane]).abs_if(as_magnitudes)),
                },
            );
        }
        let (mut marks, mut least, mut skipped) = (self.marks, self.least, self.skipped);
        for (_, row) in rows.clone() {
            for (lane, &value) in row.iter().enumerate() {
                skipped[lane] += u32::from(SKIP && value.is_nan());
                let magnitude = value.to_f64().abs().to_bits();
                marks[lane] = marked::<SQUARES>(marks[lane], magnitude);
                // Zero becomes NaN.
                least[lane] = lower(least[lane], f64::from_bits(magnitude.wrapping_sub(1)));
            }
        }
        if E::SIZE == 8 && !all(|lane| total.high[lane].is_finite()) {
            let mut parts = each(|lane| non_finite_part(self.total.high[lane]));
            for (_, row) in rows {
                let term = |lane: usize| counted(row[lane]).abs_if(SQUARES | as_magnitudes);
                parts = each(|lane| parts[lane] + non_finite_part(term(lane)));
            }
            let sums = total.high;
            total.high = each(|lane| if sums[lane].is_finite() { sums[lane] } else { parts[lane] });
        }
        (self.total, self.marks, self.least, self.skipped) = (total, marks, least, skipped);
    }

    #[inline(always)]
    fn state(
        &self,
        lane: usize,
        depth: usize,
        _: impl Fn(u32) -> i64,
        _: &OptionsOf<Self>,
    ) -> Compensated {
        let (total, marks) = (self.total.get(lane), self.marks[lane]);
        Rounded { total, marks, least: self.least[lane], skipped: self.skipped[lane] }
            .state::<SQUARES>(depth, 0)
    }

    #[inline(always)]
    fn finish(&self, depth: usize, options: &OptionsOf<Self>, sink: Sink) -> bool {
        let params = &options.params;
        if options.result != DType::F64 || params.as_logarithm.is_on() {
            return false;
        }
        let (mut results, mut are_settled) = ([0.0; LANES], true);
        // A loop for each case, since one with a branch would not become vector instructions.
        macro_rules! each_lane {
            (|$state:ident, $lane:ident| $estimate:expr) => {
                for $lane in 0..LANES {
                    let $state = self.state($lane, depth, |_| 0, options);
                    let (result, is_settled) = Estimate::nearest_f64($estimate);
                    (results[$lane], are_settled) = (result, are_settled & is_settled);
                }
            };
        }
        if params.keeps_total() {
            each_lane!(|state, lane| state.total());
        } else if SQUARES {
            each_lane!(|state, lane| state.root());
        } else if all(|lane| self.skipped[lane] == 0) {
            let divisor = (depth as f64, 1.0 / depth as f64);
            each_lane!(|state, lane| state.quotient(divisor));
        } else {
            let counts = each(|lane| f64::from(depth as i32 - self.skipped[lane] as i32));
            each_lane!(|state, lane| state.quotient((counts[lane], 1.0 / counts[lane])));
        }
        are_settled && sink.put(results)
    }

    #[inline(always)]
    fn joined(&self, len: usize, _: Positions, _: &OptionsOf<Self>) -> Compensated {
        let mut total = self.total.unnormalized_sum();
        if !total.high.is_finite() {
            total.high = self.total.high.into_iter().map(non_finite_part).fold(0.0, |a, b| a + b);
        }
        Rounded {
            total,
            marks: tree(fenced(self.marks), marked::<SQUARES>),
            least: tree(self.least, lower),
            skipped: across(&self.skipped, 0, |a, b| a + b),
        }
        .state::<SQUARES>(len.div_ceil(LANES), LANES.ilog2())
    }
}
