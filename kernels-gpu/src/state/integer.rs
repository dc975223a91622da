//! Sums, norms and variances of integers. The states are exact, so order never matters.

use core::marker::PhantomData;
use core::ops::Add;

use bytemuck::{Pod, Zeroable};

use super::spread::{Spread, SpreadParams, spread};
use super::total::{Mean, TotalParams};
use crate::dtype::DType;
use crate::element::Element;
use crate::fold::{Count, Fold, Positions, Table};
use crate::math::{Double, ln, pow2, rarely, rounding, sqrt};
use crate::number::Number;
use crate::options::Options;

/// A widened integer.
pub trait Integer: Number + Add<Output = Self> + Into<i128> {}
impl Integer for i32 {}
impl Integer for i64 {}
impl Integer for i128 {}

#[inline(always)]
fn batch_sum<V: Integer>(batch: &[V]) -> i128 {
    batch.iter().fold(V::ZERO, |sum, &value| sum + value).into()
}

/// A sum of integers, aligned like every other state so that it needs no padding beside them.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(8))]
pub struct Whole(pub i128);

/// sum, mean, l1 and logsum.
pub struct IntegerTotal<E>(PhantomData<E>);

impl<E: Element<Value: Integer>> Fold for IntegerTotal<E> {
    type Element = E;
    type State = Whole;
    type Params = TotalParams;
    type Exact = Self;
    const USUAL_RESULT: Option<DType> = Some(DType::F64);
    // A cell for each 32 bits of an element.
    const TABLE: Table = Table {
        cells: E::SIZE.div_ceil(4) as u32,
        deposits: E::SIZE.div_ceil(4) as u32,
        adds: true,
    };
    const TAKES_LISTS: bool = true;

    #[inline]
    fn identity() -> Whole {
        Whole(0)
    }

    #[inline]
    fn absorb(
        state: &mut Whole,
        batch: &mut [E::Value],
        _: Positions,
        options: &Options<Self::Params>,
    ) {
        if options.params.of_magnitudes.is_on() {
            rarely();
            for value in &mut *batch {
                *value = value.abs_if(true);
            }
        }
        state.0 += batch_sum(batch);
    }

    #[inline]
    fn merge(a: Whole, b: Whole) -> Whole {
        Whole(a.0 + b.0)
    }

    #[inline(always)]
    fn padding(_: E::Value) -> Option<E::Value> {
        Some(Number::ZERO)
    }

    #[inline]
    fn finish(
        &Whole(sum): &Whole,
        _: u32,
        count: Count,
        options: &Options<Self::Params>,
    ) -> Option<u64> {
        if options.params.keeps_total() {
            return Some(sum as u64);
        }
        let total = Double::from_u128(sum.unsigned_abs());
        let total = if sum < 0 { -total } else { total };
        let value = if options.params.as_logarithm.is_on() {
            ln(total.high)
        } else {
            let (divisor, reciprocal) = count.divisor(0);
            total.divided(divisor, reciprocal)
        };
        Some(rounding::encode(value, options.result))
    }

    #[inline(always)]
    fn deposit(
        value: E::Value,
        _: u64,
        cell: u32,
        options: &Options<TotalParams>,
    ) -> Option<(u32, u64)> {
        let value: i128 = value.abs_if(options.params.of_magnitudes.is_on()).into();
        let amount = match (E::SIZE, cell) {
            (8, 0) => (value as u32).into(),
            (8, _) => (value >> 32) as u64,
            _ => value as u64,
        };
        Some((cell, amount))
    }

    #[inline(always)]
    fn collect(cell: impl Fn(u32) -> u64, _: &Options<TotalParams>) -> Whole {
        Whole(
            (0..Self::TABLE.cells)
                .map(|number| i128::from(cell(number) as i64) << (32 * number))
                .sum(),
        )
    }

    #[inline(always)]
    fn needs_count(options: &Options<TotalParams>) -> bool {
        options.params.as_mean.is_on()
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
    type Params = SpreadParams;
    type Exact = Self;
    const USUAL_RESULT: Option<DType> = Some(DType::F64);
    const RESIDENT_BLOCKS: u32 = 3;
    const TAKES_LISTS: bool = true;

    #[inline]
    fn identity() -> PowerSums {
        PowerSums { sum: 0, squares: 0, carries: 0 }
    }

    #[inline]
    fn absorb(
        state: &mut PowerSums,
        batch: &mut [E::Value],
        _: Positions,
        _: &Options<Self::Params>,
    ) {
        state.sum += batch_sum(batch);
        let values = batch.iter().map(|&value| value.into());
        // The narrowest arithmetic that cannot overflow within a batch.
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
    fn finish(
        state: &PowerSums,
        _: u32,
        count: Count,
        options: &Options<Self::Params>,
    ) -> Option<u64> {
        let value = match (options.params.about_zero.is_on(), options.params.as_root.is_on()) {
            (true, false) => return Some(state.squares as u64),
            (true, true) => Self::norm(state),
            (false, _) => spread(state.scatter(count.elements), 1.0, count.elements, options),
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
