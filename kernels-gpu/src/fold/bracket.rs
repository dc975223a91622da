//! Sums and sums of squares of floats of up to 32 bits, held between two `f64` bounds.

use core::cmp::Ordering;
use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use super::exact::{ExactTotal, SQUARE_DIGITS, SUM_DIGITS};
use super::stats::Mean;
use super::verdict::{Evidence, decide, precise_mean};
use super::{Fold, Ranks, divisor, fill_nans};
use crate::element::Element;
use crate::math::{Double, add_down, add_up, fma, fma_down, fma_up, rarely, rounding};
use crate::number::Number;
use crate::options::{DType, Op, Options};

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

impl Evidence for Bracket {
    #[inline(always)]
    fn bounds(&self) -> (f64, f64) {
        (self.low, self.high)
    }

    #[inline(always)]
    fn compare(&self, a: f64, b: f64) -> Option<Ordering> {
        // One rounding keeps the sign of each difference.
        match (fma(-a, b, self.low) >= 0.0, fma(-a, b, self.high) <= 0.0) {
            (true, true) => Some(Ordering::Equal),
            (true, false) => Some(Ordering::Greater),
            (false, true) => Some(Ordering::Less),
            (false, false) => None,
        }
    }

    #[inline(always)]
    fn skipped(&self) -> u64 {
        self.skipped
    }
}

/// sum, mean, l1 and logsum; with `SQUARES`, sumsq and l2. The square of an `f32` is exact in `f64`.
pub struct Total<E, const SQUARES: bool>(PhantomData<E>);

/// Names the exact counterpart of each kind of [`Total`].
pub trait HasExact<E> {
    /// That fold.
    type Exact: Fold<Element = E>;
}

impl<E: Element<Value = f32>> HasExact<E> for Total<E, false> {
    type Exact = ExactTotal<E, SUM_DIGITS>;
}

impl<E: Element<Value = f32>> HasExact<E> for Total<E, true> {
    type Exact = ExactTotal<E, SQUARE_DIGITS>;
}

impl<E: Element<Value = f32>, const SQUARES: bool> Fold for Total<E, SQUARES>
where
    Self: HasExact<E>,
{
    type Element = E;
    type State = Bracket;
    type Exact = <Self as HasExact<E>>::Exact;
    const USUAL_RESULT: Option<DType> = Some(E::OWN_RESULT);
    const MAY_DOUBT: bool = true;

    #[inline]
    fn identity() -> Bracket {
        Bracket { low: 0.0, high: 0.0, skipped: 0 }
    }

    #[inline]
    fn absorb(state: &mut Bracket, tile: &mut [f32], _: Ranks, options: &Options) {
        state.skipped = fill_nans(tile, 0.0, state.skipped, options);
        for &value in &*tile {
            if SQUARES {
                let value = f64::from(value);
                state.low = fma_down(value, value, state.low);
                state.high = fma_up(value, value, state.high);
            } else {
                let value = f64::from(value.abs_if(options.op == Op::L1));
                state.low = add_down(state.low, value);
                state.high = add_up(state.high, value);
            }
        }
    }

    #[inline]
    fn merge(a: Bracket, b: Bracket) -> Bracket {
        Bracket {
            low: add_down(a.low, b.low),
            high: add_up(a.high, b.high),
            skipped: a.skipped + b.skipped,
        }
    }

    #[inline]
    fn finish(state: &Bracket, _: u32, options: &Options) -> Option<u64> {
        // Short sums are nearly always exact, ties included.
        let is_mean = !SQUARES && options.op == Op::Mean;
        let needs_more = options.op == if SQUARES { Op::L2 } else { Op::LogSum };
        if !needs_more && state.low == state.high && !(is_mean && options.count >= SAFE_DIVISORS) {
            // Adding zero makes a zero positive.
            let mut value = state.high + 0.0;
            if is_mean {
                rarely();
                let (count, reciprocal) = divisor(state.skipped, options);
                value = Double::from(value).divided(count, reciprocal);
            }
            return Some(rounding::encode(value, options.result));
        }
        decide::<SQUARES>(state, options)
    }
}

impl<E: Element<Value = f32>> Mean for Total<E, false> {
    #[inline]
    fn precise_mean(state: &Bracket, options: &Options) -> Option<f64> {
        precise_mean(state, options)
    }
}
