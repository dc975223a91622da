//! prod.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use crate::dtype::DType;
use crate::element::{Element, F32, X32};
use crate::fold::{Count, Fold, Positions, fill_nans};
use crate::math::{pow2, rounding, split, split_normal};
use crate::number::Number;
use crate::operation::{Choice, Operation, Precision, total_type};
use crate::options::Options;
use crate::state::integer::Integer;

/// Πx.
pub const PROD: Operation =
    Operation::new("prod", total_type, |request| match request.precision() {
        Precision::Narrow | Precision::Wide => Choice::of::<Product>(()),
        Precision::Integer => Choice::of::<IntegerProduct>(()),
    });

/// `mantissa * 2^exponent`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Scaled {
    /// Of magnitude 1 to 2, or else zero, infinite or NaN.
    pub mantissa: f64,
    /// The power of two.
    pub exponent: i64,
}

/// The product of floats, with the exponent kept apart so that nothing overflows midway.
pub struct Product<E = F32>(PhantomData<E>);

/// Even the smallest `f32` to this power is a normal `f64`.
const NARROW_FACTORS: usize = 4;

impl<E: Element<Value: From<f32>>> Fold for Product<E> {
    type Element = E;
    type State = Scaled;
    type Params = ();
    type Exact = Self;
    const USUAL_RESULT: Option<DType> = Some(E::OWN_RESULT);

    #[inline]
    fn identity() -> Scaled {
        Scaled { mantissa: 1.0, exponent: 0 }
    }

    #[inline]
    fn absorb(
        state: &mut Scaled,
        batch: &mut [E::Value],
        _: Positions,
        options: &Options<Self::Params>,
    ) {
        fill_nans(batch, 1.0.into(), 0, options);
        let mut exponent = 0;
        for (index, value) in batch.iter().enumerate() {
            let (factor, own) =
                if E::SIZE == 8 { split(value.to_f64()) } else { (value.to_f64(), 0) };
            state.mantissa *= factor;
            exponent += own;
            if (index + 1) % NARROW_FACTORS == 0 || index + 1 == batch.len() {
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
    fn finish(state: &Scaled, _: u32, _: Count, options: &Options<Self::Params>) -> Option<u64> {
        // In two steps, of which only the second can leave the normal range.
        let exponent = state.exponent.clamp(-2000, 2000) as i32;
        Some(rounding::encode(
            state.mantissa * pow2(exponent / 2) * pow2(exponent - exponent / 2),
            options.result,
        ))
    }
}

/// The product of integers, which wraps.
pub struct IntegerProduct<E = X32>(PhantomData<E>);

impl<E: Element<Value: Integer>> Fold for IntegerProduct<E> {
    type Element = E;
    type State = u64;
    type Params = ();
    type Exact = Self;
    const USUAL_RESULT: Option<DType> = Some(DType::F64);

    #[inline]
    fn identity() -> u64 {
        1
    }

    #[inline]
    fn absorb(state: &mut u64, batch: &mut [E::Value], _: Positions, _: &Options<Self::Params>) {
        *state =
            batch.iter().fold(*state, |product, &value| product.wrapping_mul(value.into() as u64));
    }

    #[inline]
    fn merge(a: u64, b: u64) -> u64 {
        a.wrapping_mul(b)
    }

    #[inline]
    fn finish(&product: &u64, _: u32, _: Count, _: &Options<Self::Params>) -> Option<u64> {
        Some(product)
    }
}
