//! Sums and sums of squares of floats of up to 32 bits, held between two `f64` bounds.

use core::cmp::Ordering;
use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use super::accumulator::Term;
use super::exact::ExactTotal;
use super::total::{Mean, TotalParams};
use super::verdict::{Enclosure, decide, precise_mean};
use crate::dtype::DType;
use crate::element::{Element, MAX_BATCH};
use crate::fold::{Count, Fold, Kernels, Positions, fill_nans, is_list_class};
use crate::math::{
    Double, add_down, add_down_f32, add_up, add_up_f32, fma, fma_down, fma_down_f32, fma_f32,
    fma_up, fma_up_f32, pow2, rarely, rounding,
};
use crate::number::Number;
use crate::options::Options;

/// A 25-bit midpoint times a count under this is an `f64`. A total that differs from that product is
/// too far from it for the rounded quotient to land on the midpoint, so rounding twice does no harm.
const SAFE_DIVISORS: u64 = 1 << 28;

/// Bounds on a total. Either both equal it, or it lies strictly between them.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Bracket {
    /// The total with every step rounded down.
    pub low: f64,
    /// The total with every step rounded up.
    pub high: f64,
    /// NaNs left out.
    pub skipped: u64,
}

impl Bracket {
    /// Adds `term` to the total.
    #[inline(always)]
    pub(super) fn add(&mut self, term: f64) {
        (self.low, self.high) = (add_down(self.low, term), add_up(self.high, term));
    }

    /// Bounds on the sum of both totals.
    #[inline(always)]
    pub(super) fn merge(self, other: Self) -> Self {
        Self {
            low: add_down(self.low, other.low),
            high: add_up(self.high, other.high),
            skipped: self.skipped + other.skipped,
        }
    }

    /// Adds the sum of `terms` if it is exact in `f32`, as that of floats of a few bits nearly always is.
    #[inline(always)]
    fn add_if_exact(&mut self, mut terms: impl Iterator<Item = f32>) -> bool {
        let first = terms.next().unwrap_or(0.0);
        let (low, high) = terms.fold((first, first), |(low, high), term| {
            (add_down_f32(low, term), add_up_f32(high, term))
        });
        if low == high {
            self.add(high.into());
        }
        low == high
    }

    /// Adds up to 16 `terms`, or their squares, unless they are near an end of the range of `f32`.
    /// Terms may cancel, and then need all the bits of `f64`, so their sum must also be exact.
    ///
    /// They are added in `f32` to an anchor, a power of two above each of them. What an addition
    /// loses is then the term less the step that the sum took, and only those losses need bounds.
    #[inline(always)]
    fn add_anchored<const SQUARES: bool>(
        &mut self,
        terms: impl Iterator<Item = f32> + Clone,
    ) -> bool {
        let peak = terms.clone().map(f32::abs).reduce(f32::greatest).unwrap_or(0.0);
        let greatest = if SQUARES { peak * peak } else { peak };
        let underflows = SQUARES & (greatest < pow2(-80) as f32) & (peak != 0.0);
        if underflows | !(..pow2(120) as f32).contains(&greatest) {
            return false;
        }
        // Negative terms must leave the sum above half the anchor.
        let headroom = if SQUARES { 1 } else { MAX_BATCH.ilog2() + 2 };
        let anchor = f32::from_bits((greatest.to_bits() & 0xff << 23) + (headroom << 23));
        let (mut sum, mut lost) = (anchor, None);
        for term in terms {
            let before = sum;
            sum = if SQUARES { fma_f32(term, term, sum) } else { sum + term };
            let back = before - sum;
            let (low, high) = match SQUARES {
                true => (fma_down_f32(term, term, back), fma_up_f32(term, term, back)),
                false => (term + back, term + back),
            };
            let add = |(below, above)| (add_down_f32(below, low), add_up_f32(above, high));
            lost = Some(lost.map_or((low, high), add));
        }
        let (low, high) = lost.unwrap_or_default();
        if !SQUARES && low != high {
            return false;
        }
        self.add((sum - anchor).into());
        let low = if SQUARES { low } else { high };
        *self = self.merge(Self { low: low.into(), high: high.into(), skipped: 0 });
        true
    }

    #[inline(always)]
    fn widen_and_add<const SQUARES: bool>(&mut self, batch: &[f32], params: &TotalParams) {
        for &value in batch {
            if SQUARES {
                let value = f64::from(value);
                self.low = fma_down(value, value, self.low);
                self.high = fma_up(value, value, self.high);
            } else {
                self.add(value.abs_if(params.of_magnitudes.is_on()).into());
            }
        }
    }

    /// How the total compares with the exact product `a * b`, if that is known.
    #[inline(always)]
    pub(super) fn compare(&self, a: f64, b: f64) -> Option<Ordering> {
        // One rounding keeps the sign of each difference.
        match (fma(-a, b, self.low) >= 0.0, fma(-a, b, self.high) <= 0.0) {
            (true, true) => Some(Ordering::Equal),
            (true, false) => Some(Ordering::Greater),
            (false, true) => Some(Ordering::Less),
            (false, false) => None,
        }
    }
}

/// An exact total, or its quotient by a divisor under [`SAFE_DIVISORS`], given with its reciprocal.
/// It may be rounded to the result's type.
#[inline(always)]
fn exact_result(total: f64, divisor: Option<(f64, f64)>) -> f64 {
    // Adding zero makes a zero positive.
    let total = total + 0.0;
    divisor.map_or(total, |(divisor, reciprocal)| Double::from(total).divided(divisor, reciprocal))
}

/// The steps of [`Total`]'s verdict that need no branch, so that a CPU can take them in vectors:
/// the `f32` result for a total within `bounds`, and whether they settle it. `divisor` is the count
/// of a mean, under 2^28, and its reciprocal.
#[inline(always)]
pub fn quick_verdict(
    bounds: (f64, f64),
    divisor: Option<(f64, f64)>,
    is_root: bool,
) -> (f32, bool) {
    let (low, high) = bounds;
    if is_root {
        let (root, is_settled) = Enclosure::of_root(bounds).nearest_f32();
        return (root, (is_settled & Enclosure::has_root(bounds)) | (high.to_bits() == 0));
    }
    let reciprocal = divisor.map_or(1.0, |(_, reciprocal)| reciprocal);
    let (near, is_settled) = Enclosure::of_quotient(bounds, reciprocal).nearest_f32();
    let exact = exact_result(high, divisor) as f32;
    if low == high { (exact, !exact.is_nan()) } else { (near, is_settled) }
}

/// sum, mean, l1 and logsum; with `SQUARES`, sumsq and l2. The square of an `f32` is exact in `f64`.
pub struct Total<E, const SQUARES: bool>(PhantomData<E>);

impl<E: Element<Value = f32>, const SQUARES: bool> Fold for Total<E, SQUARES>
where
    f32: Term<SQUARES>,
{
    type Element = E;
    type State = Bracket;
    type Params = TotalParams;
    type Exact = ExactTotal<E, SQUARES>;
    const USUAL_RESULT: Option<DType> = Some(E::OWN_RESULT);
    const KERNELS: Kernels = Kernels::common::<E>();
    const MAY_DOUBT: bool = true;
    const TAKES_LISTS: bool = is_list_class::<E>();

    #[inline]
    fn identity() -> Bracket {
        Bracket { low: 0.0, high: 0.0, skipped: 0 }
    }

    #[inline]
    fn absorb(
        state: &mut Bracket,
        batch: &mut [f32],
        _: Positions,
        options: &Options<Self::Params>,
    ) {
        state.skipped = fill_nans(batch, 0.0, state.skipped, options);
        // Most cards are slow at `f64`, and all are slow at converting to it, so a batch that is long
        // enough to pay for it is first summed in `f32`.
        let as_magnitudes = !SQUARES && options.params.of_magnitudes.is_on();
        let terms = batch.iter().map(|value| value.abs_if(as_magnitudes));
        if !SQUARES && E::SIZE <= 2 && batch.len() >= 8 {
            if state.add_if_exact(terms.clone()) {
                return;
            }
            rarely();
        }
        // Their squares would take more instructions than their memory leaves time for.
        if batch.len() == MAX_BATCH && (!SQUARES || E::SIZE == 4) {
            if state.add_anchored::<SQUARES>(terms) {
                return;
            }
            rarely();
        }
        state.widen_and_add::<SQUARES>(batch, &options.params);
    }

    #[inline]
    fn merge(a: Bracket, b: Bracket) -> Bracket {
        a.merge(b)
    }

    #[inline(always)]
    fn padding(_: f32) -> Option<f32> {
        Some(0.0)
    }

    #[inline]
    fn finish(
        state: &Bracket,
        _: u32,
        count: Count,
        options: &Options<Self::Params>,
    ) -> Option<u64> {
        // Short sums are nearly always exact, ties included.
        let params = &options.params;
        let is_mean = !SQUARES && params.as_mean.is_on();
        let needs_more = if SQUARES { params.as_root } else { params.as_logarithm }.is_on();
        if !needs_more && state.low == state.high && !(is_mean && count.elements >= SAFE_DIVISORS) {
            let divisor = is_mean.then(|| {
                rarely();
                count.divisor(state.skipped)
            });
            return Some(rounding::encode(exact_result(state.high, divisor), options.result));
        }
        decide::<SQUARES>(state, count, options)
    }
}

impl<E: Element<Value = f32>> Mean for Total<E, false> {
    #[inline]
    fn absorb_beside(
        state: &mut Bracket,
        batch: &mut [f32],
        _: Positions,
        options: &Options<TotalParams>,
    ) {
        state.skipped = fill_nans(batch, 0.0, state.skipped, options);
        state.widen_and_add::<false>(batch, &options.params);
    }

    #[inline]
    fn precise_mean(state: &Bracket, count: Count, options: &Options<Self::Params>) -> Option<f64> {
        precise_mean(state, count, options)
    }
}
