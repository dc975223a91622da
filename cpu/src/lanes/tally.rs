//! Counts, and sums and products of integers. Lanes settle before they can overflow.

use std::marker::PhantomData;

use bytemuck::Pod;
use warpfold_kernels::dtype::DType;
use warpfold_kernels::element::{Element, X16, X32, X64};
use warpfold_kernels::fold::Positions;
use warpfold_kernels::math::{Double, pow2};
use warpfold_kernels::number::Number;
use warpfold_kernels::ops::count::Nonzeros;
use warpfold_kernels::ops::prod::IntegerProduct;
use warpfold_kernels::options::Options;
use warpfold_kernels::state::integer::{Integer, IntegerMoments, IntegerTotal, PowerSums, Whole};
use warpfold_kernels::state::total::TotalParams;

use super::order::Keyed;
use super::{LANES, Lanes, MAX_RUN, OptionsOf, Row, Rows, across, all, each, each_of};
use crate::output::Sink;

const _: () = assert!(MAX_RUN * u16::MAX as usize <= i32::MAX as usize);

/// How many values were nonzero.
pub struct CountLanes<E, I: Keyed, const N: usize = LANES>([I::Counter; N], PhantomData<E>);

super::copy!([E, I: Keyed, const N: usize] CountLanes<E, I, N>);

impl<E: Element, I: Keyed + Into<E::Value>, const N: usize> Lanes<N> for CountLanes<E, I, N> {
    type Fold = Nonzeros<E>;
    type Input = I;

    #[inline(always)]
    fn new(_: Row<Self, N>, _: &OptionsOf<Self, N>) -> Self {
        Self([false.into(); N], PhantomData)
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<I, N>, options: &OptionsOf<Self, N>) {
        let drops_nan = SKIP && !options.params.against_count.is_on();
        for (_, row) in rows {
            for (count, &value) in self.0.iter_mut().zip(&row) {
                *count =
                    *count + ((value != I::zeroed()) & !(drops_nan & value.into().is_nan())).into();
            }
        }
    }

    #[inline(always)]
    fn state(&self, lane: usize, _: usize, _: impl Fn(u32) -> i64, _: &OptionsOf<Self, N>) -> u64 {
        self.0[lane].into()
    }

    #[inline(always)]
    fn finish(&self, depth: usize, options: &OptionsOf<Self, N>, sink: Sink) -> bool {
        if options.result != DType::Bool {
            return sink.put::<u64, N>(each_of(|lane| self.0[lane].into()));
        }
        let enough =
            I::Counter::from(if options.params.against_count.is_on() { depth as u16 } else { 1 });
        sink.put::<u8, N>(each_of(|lane| (self.0[lane] >= enough).into()))
    }

    #[inline(always)]
    fn joined(&self, _: usize, _: Positions, _: &OptionsOf<Self, N>) -> u64 {
        across(&self.0, false.into(), |a, b| a + b).into()
    }
}

/// [`Lanes::finish`] for `sums` that may have wrapped. A mean needs them under 2^51: `are_small`.
#[inline(always)]
fn finish_sums(
    sums: [i64; LANES],
    are_small: impl Fn() -> bool,
    depth: usize,
    options: &Options<TotalParams>,
    sink: Sink,
) -> bool {
    /// A small whole number is the low bits of its sum with this, so a vector can convert it.
    const SHIFTER: f64 = 1.5 * pow2(52);
    if options.params.keeps_total() {
        return sink.put(sums);
    }
    let (divisor, reciprocal) = (depth as f64, 1.0 / depth as f64);
    let total =
        |lane: usize| f64::from_bits(SHIFTER.to_bits().wrapping_add_signed(sums[lane])) - SHIFTER;
    options.params.as_mean.is_on()
        && options.result == DType::F64
        && are_small()
        && sink.put(each(|lane| Double::from(total(lane)).divided(divisor, reciprocal)))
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
    fn finish(&self, depth: usize, options: &OptionsOf<Self>, sink: Sink) -> bool {
        finish_sums(each(|lane| self.0[lane].into() as i64), || true, depth, options, sink)
    }

    #[inline(always)]
    fn state(&self, lane: usize, _: usize, _: impl Fn(u32) -> i64, _: &OptionsOf<Self>) -> Whole {
        Whole(self.0[lane].into())
    }

    #[inline(always)]
    fn joined(&self, _: usize, _: Positions, _: &OptionsOf<Self>) -> Whole {
        Whole(across(&self.0, Number::ZERO, |a, b| a + b).into())
    }
}

/// Sums of 64-bit integers. No vector adds 128 bits, so these keep the wrapped sum and that of the
/// high halves.
#[derive(Clone, Copy)]
pub struct LongTotalLanes<I> {
    high: [i64; LANES],
    wrapped: [i64; LANES],
    input: PhantomData<I>,
}

impl<I: Pod> LongTotalLanes<I> {
    /// Takes in the numbers that `number` makes of the values.
    #[inline(always)]
    fn add(&mut self, rows: impl Rows<I>, number: impl Fn(I) -> i128) {
        for (_, row) in rows {
            for (lane, &value) in row.iter().enumerate() {
                self.high[lane] += (number(value) >> 32) as i64;
                self.wrapped[lane] = self.wrapped[lane].wrapping_add(number(value) as i64);
            }
        }
    }

    #[inline(always)]
    fn total(high: i64, wrapped: i64) -> i128 {
        (i128::from(high) << 32) + i128::from(wrapped.wrapping_sub(high << 32))
    }
}

impl<I: Pod + Into<i128>> Lanes for LongTotalLanes<I> {
    type Fold = IntegerTotal<X64>;
    type Input = I;

    #[inline(always)]
    fn new(_: Row<Self>, _: &OptionsOf<Self>) -> Self {
        Self { high: [0; LANES], wrapped: [0; LANES], input: PhantomData }
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<I>, options: &OptionsOf<Self>) {
        match options.params.of_magnitudes.is_on() {
            true => self.add(rows, |value| (value.into().unsigned_abs() as u64).into()),
            false => self.add(rows, I::into),
        }
    }

    #[inline(always)]
    fn state(&self, lane: usize, _: usize, _: impl Fn(u32) -> i64, _: &OptionsOf<Self>) -> Whole {
        Whole(Self::total(self.high[lane], self.wrapped[lane]))
    }

    #[inline(always)]
    fn finish(&self, depth: usize, options: &OptionsOf<Self>, sink: Sink) -> bool {
        finish_sums(
            self.wrapped,
            || all(|lane| self.high[lane].abs() < 1 << 18),
            depth,
            options,
            sink,
        )
    }

    #[inline(always)]
    fn joined(&self, _: usize, _: Positions, _: &OptionsOf<Self>) -> Whole {
        Whole(Self::total(
            across(&self.high, 0, |a, b| a + b),
            across(&self.wrapped, 0, i64::wrapping_add),
        ))
    }
}

/// Products, which wrap.
pub struct IntegerProductLanes<E, I>([u64; LANES], PhantomData<(E, I)>);

super::copy!([E, I] IntegerProductLanes<E, I>);

impl<E: Element<Value: Integer>, I: Pod + Into<E::Value>> Lanes for IntegerProductLanes<E, I> {
    type Fold = IntegerProduct<E>;
    type Input = I;
    const PADS: bool = false;

    #[inline(always)]
    fn new(_: Row<Self>, _: &OptionsOf<Self>) -> Self {
        Self([1; LANES], PhantomData)
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<I>, _: &OptionsOf<Self>) {
        for (_, row) in rows {
            for (product, &value) in self.0.iter_mut().zip(&row) {
                *product = product.wrapping_mul(value.into().into() as u64);
            }
        }
    }

    #[inline(always)]
    fn state(&self, lane: usize, _: usize, _: impl Fn(u32) -> i64, _: &OptionsOf<Self>) -> u64 {
        self.0[lane]
    }

    #[inline(always)]
    fn finish(&self, _: usize, _: &OptionsOf<Self>, sink: Sink) -> bool {
        sink.put(self.0)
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
        power_sums(across(&self.sum, 0, |a, b| a + b), across(&self.squares, 0, |a, b| a + b))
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
        let [high, low] = [self.high, self.low].map(|half| across(&half, 0, |a, b| a + b));
        from_halves(across(&self.sum, 0, |a, b| a + b), high, low)
    }
}
