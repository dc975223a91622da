//! Sums, products, norms and variances of integers. The states are exact, so order never matters.

use core::marker::PhantomData;
use core::ops::Add;

use bytemuck::{Pod, Zeroable};

use super::moments::spread;
use super::stats::{Mean, Spread};
use super::{Fold, Ranks};
use crate::element::Element;
use crate::math::{Double, ln_scaled, pow2, rarely, rounding, sqrt};
use crate::number::Number;
use crate::options::{DType, Op, Options};

/// A widened integer.
pub trait Integer: Number + Add<Output = Self> + Into<i128> {}
impl Integer for i32 {}
impl Integer for i64 {}
impl Integer for i128 {}

#[inline(always)]
fn tile_sum<V: Integer>(tile: &[V]) -> i128 {
    tile.iter().fold(V::ZERO, |sum, &value| sum + value).into()
}

/// sum, mean, l1 and logsum.
pub struct IntegerTotal<E>(PhantomData<E>);

impl<E: Element<Value: Integer>> Fold for IntegerTotal<E> {
    type Element = E;
    type State = i128;
    type Exact = Self;
    const USUAL_RESULT: Option<DType> = Some(DType::F64);

    #[inline]
    fn identity() -> i128 {
        0
    }

    #[inline]
    fn absorb(state: &mut i128, tile: &mut [E::Value], _: Ranks, options: &Options) {
        if options.op == Op::L1 {
            rarely();
            for value in &mut *tile {
                *value = value.abs_if(true);
            }
        }
        *state += tile_sum(tile);
    }

    #[inline]
    fn merge(a: i128, b: i128) -> i128 {
        a + b
    }

    #[inline]
    fn finish(&sum: &i128, _: u32, options: &Options) -> Option<u64> {
        if matches!(options.op, Op::Sum | Op::L1) {
            return Some(sum as u64);
        }
        let total = Double::from_u128(sum.unsigned_abs());
        let total = if sum < 0 { -total } else { total };
        let value = match options.op {
            Op::LogSum => ln_scaled(total.high, 0.0),
            _ => total.divided(options.count as f64, options.reciprocal),
        };
        Some(rounding::encode(value, options.result))
    }
}

/// prod, wrapping.
pub struct IntegerProduct<E>(PhantomData<E>);

impl<E: Element<Value: Integer>> Fold for IntegerProduct<E> {
    type Element = E;
    type State = u64;
    type Exact = Self;
    const USUAL_RESULT: Option<DType> = Some(DType::F64);

    #[inline]
    fn identity() -> u64 {
        1
    }

    #[inline]
    fn absorb(state: &mut u64, tile: &mut [E::Value], _: Ranks, _: &Options) {
        *state =
            tile.iter().fold(*state, |product, &value| product.wrapping_mul(value.into() as u64));
    }

    #[inline]
    fn merge(a: u64, b: u64) -> u64 {
        a.wrapping_mul(b)
    }

    #[inline]
    fn finish(&product: &u64, _: u32, _: &Options) -> Option<u64> {
        Some(product)
    }
}

/// The sum of some integers, and of their squares.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub struct PowerSums {
    /// The sum.
    pub sum: i128,
    /// The low 128 bits of the sum of squares.
    pub squares: u128,
    /// Its high bits, which only 64-bit elements reach.
    pub carries: u64,
}

impl PowerSums {
    #[inline(always)]
    fn add_squares(&mut self, squares: u128) {
        let (sum, carried) = { self.squares }.overflowing_add(squares);
        self.squares = sum;
        self.carries += u64::from(carried);
    }

    /// `count * squares - sum^2`, in 256 bits and then rounded.
    #[inline(always)]
    fn scatter(&self, count: u64) -> f64 {
        let (sum, squares) = (self.sum.unsigned_abs(), self.squares);
        if (squares | u128::from(count)) >> 32 == 0 && self.carries == 0 {
            // Short rows of small integers. The sum's square is at most the first product.
            return (count * squares as u64 - sum as u64 * sum as u64) as f64;
        }
        let (low, high) = squares.carrying_mul(count.into(), 0);
        let high = high + u128::from(self.carries) * u128::from(count);
        let (square_low, square_high) = sum.carrying_mul(sum, 0);
        let (low, borrowed) = low.overflowing_sub(square_low);
        let rounded = |value: u128| (value >> 64) as u64 as f64 * pow2(64) + value as u64 as f64;
        rounded(high - square_high - u128::from(borrowed)) * pow2(128) + rounded(low)
    }
}

/// sumsq, l2, var and std.
pub struct IntegerMoments<E>(PhantomData<E>);

impl<E: Element<Value: Integer>> Fold for IntegerMoments<E> {
    type Element = E;
    type State = PowerSums;
    type Exact = Self;
    const USUAL_RESULT: Option<DType> = Some(DType::F64);
    const RESIDENT_BLOCKS: u32 = 3;

    #[inline]
    fn identity() -> PowerSums {
        PowerSums { sum: 0, squares: 0, carries: 0 }
    }

    #[inline]
    fn absorb(state: &mut PowerSums, tile: &mut [E::Value], _: Ranks, _: &Options) {
        state.sum += tile_sum(tile);
        let values = tile.iter().map(|&value| value.into());
        // The narrowest arithmetic that cannot overflow within a tile.
        match E::SIZE {
            1 => {
                state.squares +=
                    values.map(|value| (value as i32).pow(2)).sum::<i32>() as u32 as u128
            }
            2 => {
                state.squares +=
                    values.map(|value| i64::from(value as i32).pow(2)).sum::<i64>() as u64 as u128
            }
            4 => {
                state.squares += values
                    .map(|value| u128::from((value as u64).wrapping_mul(value as u64)))
                    .sum::<u128>()
            }
            _ => values.for_each(|value| {
                state.add_squares(u128::from(value.unsigned_abs() as u64).pow(2))
            }),
        }
    }

    #[inline]
    fn merge(mut a: PowerSums, b: PowerSums) -> PowerSums {
        a.sum += b.sum;
        a.carries += b.carries;
        a.add_squares(b.squares);
        a
    }

    #[inline]
    fn finish(state: &PowerSums, _: u32, options: &Options) -> Option<u64> {
        let value = match options.op {
            Op::SumSq => return Some(state.squares as u64),
            Op::L2 => Self::norm(state),
            _ => spread(state.scatter(options.count), options.count, options),
        };
        Some(rounding::encode(value, options.result))
    }
}

impl<E: Element<Value: Integer>> Mean for IntegerTotal<E> {}

impl<E: Element<Value: Integer>> Spread for IntegerMoments<E> {
    #[inline]
    fn norm(state: &PowerSums) -> f64 {
        sqrt((Double::from_u128(state.squares) + (state.carries as f64 * pow2(128)).into()).high)
    }
}
