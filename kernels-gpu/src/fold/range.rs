//! min, max, absmax and minmax. Tracking both ends costs no more than mapping each element would.

use core::marker::PhantomData;

use super::{Fold, Ranks};
use crate::element::Element;
use crate::math::rarely;
use crate::number::Number;
use crate::options::{DType, Op, Options};

/// The least and the greatest element. They are in the wrong order until one has been seen.
pub struct Range<E>(PhantomData<E>);

impl<E: Element> Fold for Range<E> {
    type Element = E;
    type State = [E::Value; 2];
    type Exact = Self;
    const USUAL_RESULT: Option<DType> = Some(E::OWN_RESULT);
    const HAS_FIELDS: bool = true;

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
    fn finish(&range: &Self::State, field: u32, options: &Options) -> Option<u64> {
        let op = if options.op == Op::MinMax && field == 0 { Op::Min } else { options.op };
        Some(extreme(range, op).encode(options.result))
    }
}

/// What min or absmax, or else max, makes of a range.
#[inline(always)]
pub(super) fn extreme<V: Number>([least, greatest]: [V; 2], op: Op) -> V {
    let is_empty = least > greatest;
    match op {
        Op::AbsMax if is_empty => V::ZERO,
        Op::AbsMax => least.abs_if(true).greatest(greatest.abs_if(true)),
        _ if is_empty => V::NAN.unwrap_or(V::ZERO),
        Op::Min => least,
        _ => greatest,
    }
}
