//! Counts and sums of integers. Lanes settle before they can overflow.

use std::marker::PhantomData;

use bytemuck::Pod;
use warpfold_kernels::element::{Element, X16, X32, X64};
use warpfold_kernels::fold::Positions;
use warpfold_kernels::number::Number;
use warpfold_kernels::ops::count::Nonzeros;
use warpfold_kernels::state::integer::{Integer, IntegerMoments, IntegerTotal, PowerSums};

use super::{LANES, Lanes, MAX_RUN, OptionsOf, Row, Rows, each, tree};

const _: () = assert!(MAX_RUN * u16::MAX as usize <= i32::MAX as usize);

/// How many values were nonzero.
pub struct CountLanes<E>([u32; LANES], PhantomData<E>);

super::copy!([E] CountLanes<E>);

impl<E: Element> Lanes for CountLanes<E> {
    type Fold = Nonzeros<E>;
    type Input = E::Value;

    #[inline(always)]
    fn new(_: Row<Self>, _: &OptionsOf<Self>) -> Self {
        Self([0; LANES], PhantomData)
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<E::Value>, options: &OptionsOf<Self>) {
        let drops_nan = SKIP && !options.params.against_count.is_on();
        for (_, row) in rows {
            for (count, &value) in self.0.iter_mut().zip(&row) {
                *count += u32::from((value != Number::ZERO) & !(drops_nan & value.is_nan()));
            }
        }
    }

    #[inline(always)]
    fn state(&self, lane: usize, _: usize, _: impl Fn(u32) -> i64, _: &OptionsOf<Self>) -> u64 {
        self.0[lane].into()
    }

    #[inline(always)]
    fn joined(&self, _: usize, _: Positions, _: &OptionsOf<Self>) -> u64 {
        tree(self.0, |a, b| a + b).into()
    }
}

/// Sums in the value type, which has at least 15 bits to spare.
pub struct IntegerTotalLanes<E: Element, I>([E::Value; LANES], PhantomData<I>);

super::copy!([E: Element, I] IntegerTotalLanes<E, I>);

impl<E: Element<Value: Integer>, I: Pod + Into<E::Value>> Lanes for IntegerTotalLanes<E, I> {
    type Fold = IntegerTotal<E>;
    type Input = I;

    #[inline(always)]
    fn new(_: Row<Self>, _: &OptionsOf<Self>) -> Self {
        Self([Number::ZERO; LANES], PhantomData)
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<I>, options: &OptionsOf<Self>) {
        for (_, row) in rows {
            for (sum, &value) in self.0.iter_mut().zip(&row) {
                *sum = *sum + value.into().abs_if(options.params.of_magnitudes.is_on());
            }
        }
    }

    #[inline(always)]
    fn results(&self, _: usize, _: &OptionsOf<Self>) -> Option<[E::Value; LANES]> {
        Some(self.0)
    }

    #[inline(always)]
    fn state(&self, lane: usize, _: usize, _: impl Fn(u32) -> i64, _: &OptionsOf<Self>) -> i128 {
        self.0[lane].into()
    }

    #[inline(always)]
    fn joined(&self, _: usize, _: Positions, _: &OptionsOf<Self>) -> i128 {
        tree(self.0, |a, b| a + b).into()
    }
}

/// Sums of 64-bit integers. No vector adds 128 bits, so these sum the halves apart.
#[derive(Clone, Copy)]
pub struct LongTotalLanes<I> {
    high: [i64; LANES],
    low: [i64; LANES],
    input: PhantomData<I>,
}

impl<I: Pod + Into<i128>> Lanes for LongTotalLanes<I> {
    type Fold = IntegerTotal<X64>;
    type Input = I;

    #[inline(always)]
    fn new(_: Row<Self>, _: &OptionsOf<Self>) -> Self {
        Self { high: [0; LANES], low: [0; LANES], input: PhantomData }
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<I>, options: &OptionsOf<Self>) {
        for (_, row) in rows {
            for (lane, &value) in row.iter().enumerate() {
                let (bits, is_negative) = (bytemuck::cast::<I, u64>(value), value.into() < 0);
                let (high, low) =
                    ((bits >> 32) as i64 - (i64::from(is_negative) << 32), i64::from(bits as u32));
                let flip = -i64::from(is_negative & (options.params.of_magnitudes.is_on()));
                self.high[lane] += (high ^ flip) - flip;
                self.low[lane] += (low ^ flip) - flip;
            }
        }
    }

    #[inline(always)]
    fn state(&self, lane: usize, _: usize, _: impl Fn(u32) -> i64, _: &OptionsOf<Self>) -> i128 {
        (i128::from(self.high[lane]) << 32) + i128::from(self.low[lane])
    }

    #[inline(always)]
    fn results(&self, depth: usize, options: &OptionsOf<Self>) -> Option<[i128; LANES]> {
        Some(each(|lane| self.state(lane, depth, |_| 0, options)))
    }

    #[inline(always)]
    fn joined(&self, _: usize, _: Positions, _: &OptionsOf<Self>) -> i128 {
        let [high, low] = [self.high, self.low].map(|half| tree(half, |a, b| a + b));
        (i128::from(high) << 32) + i128::from(low)
    }
}

/// Sums, and sums of squares, of integers of up to 16 bits.
#[derive(Clone, Copy)]
pub struct SmallMomentLanes {
    sum: [i32; LANES],
    squares: [u64; LANES],
}

#[inline(always)]
fn power_sums(sum: i32, squares: u64) -> PowerSums {
    PowerSums { sum: sum.into(), squares: squares.into(), carries: 0 }
}

impl Lanes for SmallMomentLanes {
    type Fold = IntegerMoments<X16>;
    type Input = i32;

    #[inline(always)]
    fn new(_: Row<Self>, _: &OptionsOf<Self>) -> Self {
        Self { sum: [0; LANES], squares: [0; LANES] }
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<i32>, _: &OptionsOf<Self>) {
        for (_, row) in rows {
            for (lane, &value) in row.iter().enumerate() {
                self.sum[lane] += value;
                self.squares[lane] += u64::from(value.wrapping_mul(value) as u32);
            }
        }
    }

    #[inline(always)]
    fn state(
        &self,
        lane: usize,
        _: usize,
        _: impl Fn(u32) -> i64,
        _: &OptionsOf<Self>,
    ) -> PowerSums {
        power_sums(self.sum[lane], self.squares[lane])
    }

    #[inline(always)]
    fn joined(&self, _: usize, _: Positions, _: &OptionsOf<Self>) -> PowerSums {
        power_sums(tree(self.sum, |a, b| a + b), tree(self.squares, |a, b| a + b))
    }
}

/// Sums of integers of 32 bits, and of the two halves of their squares.
#[derive(Clone, Copy)]
pub struct MediumMomentLanes {
    sum: [i64; LANES],
    high: [u64; LANES],
    low: [u64; LANES],
}

#[inline(always)]
fn from_halves(sum: i64, high: u64, low: u64) -> PowerSums {
    PowerSums { sum: sum.into(), squares: (u128::from(high) << 32) + u128::from(low), carries: 0 }
}

impl Lanes for MediumMomentLanes {
    type Fold = IntegerMoments<X32>;
    type Input = i64;

    #[inline(always)]
    fn new(_: Row<Self>, _: &OptionsOf<Self>) -> Self {
        Self { sum: [0; LANES], high: [0; LANES], low: [0; LANES] }
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<i64>, _: &OptionsOf<Self>) {
        for (_, row) in rows {
            for (lane, &value) in row.iter().enumerate() {
                let square = (value.unsigned_abs() & u64::from(u32::MAX)).pow(2);
                self.sum[lane] += value;
                self.high[lane] += square >> 32;
                self.low[lane] += square & u64::from(u32::MAX);
            }
        }
    }

    #[inline(always)]
    fn state(
        &self,
        lane: usize,
        _: usize,
        _: impl Fn(u32) -> i64,
        _: &OptionsOf<Self>,
    ) -> PowerSums {
        from_halves(self.sum[lane], self.high[lane], self.low[lane])
    }

    #[inline(always)]
    fn joined(&self, _: usize, _: Positions, _: &OptionsOf<Self>) -> PowerSums {
        let [high, low] = [self.high, self.low].map(|half| tree(half, |a, b| a + b));
        from_halves(tree(self.sum, |a, b| a + b), high, low)
    }
}
