//! any, all and count-nonzero.

use core::marker::PhantomData;

use super::{Fold, Ranks, fill_nans};
use crate::element::Element;
use crate::number::Number;
use crate::options::{Op, Options};

/// The number of nonzero elements.
pub struct Count<E>(PhantomData<E>);

impl<E: Element> Fold for Count<E> {
    type Element = E;
    type State = u64;
    type Exact = Self;

    #[inline]
    fn identity() -> u64 {
        0
    }

    #[inline]
    fn absorb(state: &mut u64, tile: &mut [E::Value], _: Ranks, options: &Options) {
        // To `all`, a NaN that is left out and one that is nonzero are the same.
        if options.op != Op::All {
            fill_nans(tile, Number::ZERO, 0, options);
        }
        *state +=
            u64::from(tile.iter().map(|&value| u32::from(value != Number::ZERO)).sum::<u32>());
    }

    #[inline]
    fn merge(a: u64, b: u64) -> u64 {
        a + b
    }

    #[inline]
    fn finish(&nonzero: &u64, _: u32, options: &Options) -> Option<u64> {
        Some(match options.op {
            Op::Any => (nonzero != 0).into(),
            Op::All => (nonzero == options.count).into(),
            _ => nonzero,
        })
    }
}
