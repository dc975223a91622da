//! Sums and sums of squares of floats of up to 32 bits, held between two `f64` bounds.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use super::{Fold, Ranks, divisor, fill_nans};
use crate::element::Element;
use crate::math::{add_down, add_up, fma_down, fma_up, ln_scaled, rounding, sqrt};
use crate::number::Number;
use crate::options::{Op, Options};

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

/// sum, mean, l1 and logsum; with `SQUARES`, sumsq and l2. The square of an `f32` is exact in `f64`.
pub struct Total<E, const SQUARES: bool>(PhantomData<E>);

impl<E: Element<Value = f32>, const SQUARES: bool> Fold for Total<E, SQUARES> {
    type Element = E;
    type State = Bracket;

    #[inline]
    fn identity() -> Bracket {
        Bracket { low: 0.0, high: 0.0, skipped: 0 }
    }

    #[inline]
    fn absorb(state: &mut Bracket, tile: &mut [f32], _: Ranks, options: &Options) {
        state.skipped += u64::from(fill_nans(tile, 0.0, options));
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
    fn finish(state: &Bracket, options: &Options) -> u64 {
        let total = 0.5 * (state.low + state.high);
        let value = match options.op {
            Op::L2 if SQUARES => sqrt(total),
            Op::Mean if !SQUARES => total / divisor(state.skipped, options).0,
            Op::LogSum if !SQUARES => ln_scaled(total, 0.0),
            _ => total,
        };
        rounding::encode(value, options.result)
    }
}
