//! The product of floats, with the exponent kept apart so that nothing overflows midway.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use super::{Fold, Ranks, fill_nans};
use crate::element::Element;
use crate::math::{pow2, rounding, split, split_normal};
use crate::number::Number;
use crate::options::{DType, Options};

/// `mantissa * 2^exponent`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Scaled {
    /// Of magnitude 1 to 2, or else zero, infinite or NaN.
    pub mantissa: f64,
    /// The power of two.
    pub exponent: i64,
}

/// prod.
pub struct Product<E>(PhantomData<E>);

/// Even the smallest `f32` to this power is a normal `f64`.
const NARROW_FACTORS: usize = 4;

impl<E: Element<Value: From<f32>>> Fold for Product<E> {
    type Element = E;
    type State = Scaled;
    type Exact = Self;
    const USUAL_RESULT: Option<DType> = Some(E::OWN_RESULT);

    #[inline]
    fn identity() -> Scaled {
        Scaled { mantissa: 1.0, exponent: 0 }
    }

    #[inline]
    fn absorb(state: &mut Scaled, tile: &mut [E::Value], _: Ranks, options: &Options) {
        fill_nans(tile, 1.0.into(), 0, options);
        let mut exponent = 0;
        for (index, value) in tile.iter().enumerate() {
            let (factor, own) =
                if E::SIZE == 8 { split(value.to_f64()) } else { (value.to_f64(), 0) };
            state.mantissa *= factor;
            exponent += own;
            if (index + 1) % NARROW_FACTORS == 0 || index + 1 == tile.len() {
                let (mantissa, carried) = split_normal(state.mantissa);
                state.mantissa = mantissa;
                exponent += carried;
            }
        }
        state.exponent += i64::from(exponent);
    }

    #[inline]
    fn merge(a: Scaled, b: Scaled) -> Scaled {
        let (mantissa, carried) = split_normal(a.mantissa * b.mantissa);
        Scaled { mantissa, exponent: a.exponent + b.exponent + i64::from(carried) }
    }

    #[inline]
    fn finish(state: &Scaled, _: u32, options: &Options) -> Option<u64> {
        // In two steps, of which only the second can leave the normal range.
        let exponent = state.exponent.clamp(-2000, 2000) as i32;
        Some(rounding::encode(
            state.mantissa * pow2(exponent / 2) * pow2(exponent - exponent / 2),
            options.result,
        ))
    }
}
