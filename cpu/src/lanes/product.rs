//! Products of floats.

use std::marker::PhantomData;

use warpfold_kernels::element::Element;
use warpfold_kernels::fold::Positions;
use warpfold_kernels::math::pow2;
use warpfold_kernels::number::Number;
use warpfold_kernels::ops::prod::{Product, Scaled};
use warpfold_kernels::state::total::Float;

use super::{LANES, Lanes, OptionsOf, Row, Rows, across, all, each, or_filler, tree};
use crate::output::Sink;

/// Products, with their exponents kept apart.
pub struct ProductLanes<E> {
    mantissa: [f64; LANES],
    exponent: [i64; LANES],
    element: PhantomData<E>,
}

super::copy!([E] ProductLanes<E>);

/// Even the smallest `f32` to this power is a normal `f64`.
const NARROW_FACTORS: usize = 6;

/// A normal number as a mantissa of magnitude 1 to 2 and an exponent, in 64-bit operations alone.
/// Zeros, infinities and NaNs are their own mantissas.
#[inline(always)]
fn split(value: f64) -> (f64, i64) {
    let exponent = (value.to_bits() << 1 >> 53) as i64 - 1023;
    let exponent = if (value != 0.0) & (value.abs() < f64::INFINITY) { exponent } else { 0 };
    (f64::from_bits(value.to_bits().wrapping_add_signed(-exponent << 52)), exponent)
}

impl<E> ProductLanes<E> {
    /// Moves the mantissas' powers of two to the exponents.
    #[inline(always)]
    fn carry(&mut self) {
        for lane in 0..LANES {
            let (mantissa, carried) = split(self.mantissa[lane]);
            (self.mantissa[lane], self.exponent[lane]) = (mantissa, self.exponent[lane] + carried);
        }
    }
}

impl<E: Element<Value: Float>> Lanes for ProductLanes<E> {
    type Fold = Product<E>;
    type Input = E::Value;

    #[inline(always)]
    fn new(_: Row<Self>, _: &OptionsOf<Self>) -> Self {
        Self { mantissa: [1.0; LANES], exponent: [0; LANES], element: PhantomData }
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<E::Value>, _: &OptionsOf<Self>) {
        for (index, (_, row)) in rows.enumerate() {
            for (lane, &value) in row.iter().enumerate() {
                let value = or_filler::<_, SKIP>(value, 1.0.into(), &mut 0).to_f64();
                if E::SIZE == 8 {
                    // Each factor is under 2, so a mantissa stays under `2^(MAX_DEPTH + 1)`.
                    let is_subnormal = value.abs() < f64::MIN_POSITIVE;
                    let (factor, own) = split(value * if is_subnormal { pow2(64) } else { 1.0 });
                    self.mantissa[lane] *= factor;
                    self.exponent[lane] += own - if is_subnormal { 64 } else { 0 };
                } else {
                    self.mantissa[lane] *= value;
                }
            }
            if E::SIZE < 8 && index % NARROW_FACTORS == NARROW_FACTORS - 1 {
                self.carry();
            }
        }
        if E::SIZE < 8 {
            self.carry();
        }
    }

    #[inline(always)]
    fn state(&self, lane: usize, _: usize, _: impl Fn(u32) -> i64, _: &OptionsOf<Self>) -> Scaled {
        let (mantissa, carried) = split(self.mantissa[lane]);
        Scaled { mantissa, exponent: self.exponent[lane] + carried }
    }

    #[inline(always)]
    fn finish(&self, _: usize, options: &OptionsOf<Self>, sink: Sink) -> bool {
        let is_plain =
            |lane: usize| (self.exponent[lane].abs() < 1000) & !self.mantissa[lane].is_nan();
        options.result == E::OWN_RESULT
            && all(is_plain)
            && sink.put(each(|lane| {
                E::Value::from_f64(
                    self.mantissa[lane]
                        * f64::from_bits(((self.exponent[lane] + 1023) as u64) << 52),
                )
            }))
    }

    #[inline(always)]
    fn joined(&self, _: usize, _: Positions, _: &OptionsOf<Self>) -> Scaled {
        let mut lanes = *self;
        lanes.carry();
        let (mantissa, carried) = split(tree(lanes.mantissa, |a, b| a * b));
        Scaled { mantissa, exponent: across(&lanes.exponent, 0, |a, b| a + b) + carried }
    }

    #[inline(always)]
    fn padding(_: E::Value, _: E::Value) -> E::Value {
        1.0.into()
    }
}
