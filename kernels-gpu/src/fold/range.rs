//! min, max and absmax. Tracking both ends costs no more than mapping each element first would.

use core::marker::PhantomData;

use super::{Fold, Ranks};
use crate::element::Element;
use crate::math::rarely;
use crate::number::Number;
use crate::options::{Op, Options};

/// The least and the greatest element. They are in the wrong order until one has been seen.
pub struct Range<E>(PhantomData<E>);

impl<E: Element> Fold for Range<E> {
    type Element = E;
    type State = [E::Value; 2];

    #[inline]
    fn identity() -> Self::State {
        [Number::HIGHEST, Number::LOWEST]
    }

    #[inline]
    fn absorb(state: &mut Self::State, tile: &mut [E::Value], _: Ranks, options: &Options) {
        if E::Value::NAN.is_some() && options.skip_nan != 0 {
            rarely();
            for &value in &*tile {
                if !value.is_nan() {
                    *state = Self::merge(*state, [value; 2]);
                }
            }
        } else {
            for &value in &*tile {
                *state = Self::merge(*state, [value; 2]);
            }
        }
    }

    #[inline(always)]
    fn merge(a: Self::State, b: Self::State) -> Self::State {
        [a[0].least(b[0]), a[1].greatest(b[1])]
    }

    #[inline]
    fn finish(&[least, greatest]: &Self::State, options: &Options) -> u64 {
        let is_empty = least > greatest;
        let value = match options.op {
            Op::AbsMax if is_empty => Number::ZERO,
            Op::AbsMax => least.abs_if(true).greatest(greatest.abs_if(true)),
            _ if is_empty => E::Value::NAN.unwrap_or(Number::ZERO),
            Op::Min => least,
            _ => greatest,
        };
        value.encode(options.result)
    }
}
