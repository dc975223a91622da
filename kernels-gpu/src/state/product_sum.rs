//! Three ways to hold a sum of products: between bounds, exactly, and to 106 bits.

use core::ops::{Add, Div, Mul};

use bytemuck::{Pod, Zeroable};

use super::accumulator::Accumulator;
use super::bracket::{Bracket, Total};
use super::pairs::{one_by_one, plain_sum, plain_sums};
use super::scaled::{Precise, Scaled, Terms};
use super::total::{Float, TotalParams};
use crate::element::{Element, F32, MAX_BATCH};
use crate::fold::{Count, Fold};
use crate::math::rounding::encode;
use crate::math::{
    add_down, add_up, excess_f32, fma, fma_down, fma_down_f32, fma_f32, fma_up, pow2, rarely, sqrt,
};
use crate::options::Options;

/// A number with enough bits and range for the last steps to a result, and for sums that cannot cancel.
pub trait Estimate:
    Pod + Send + Sync + Add<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    /// What it sums the squares of.
    type Value: Float;

    /// Adds the squares of each input's `values` to its sum. If it `may_be_rough`, the result has only 16 bits.
    fn add_squares(sums: &mut [Self; 2], values: [&[Self::Value]; 2], may_be_rough: bool);
    /// The square root.
    fn root(self) -> Self;
    /// The nearest `f64`.
    fn nearest(self) -> f64;
}

impl Estimate for f64 {
    type Value = f32;

    #[inline(always)]
    fn add_squares(sums: &mut [f64; 2], [a, b]: [&[f32]; 2], may_be_rough: bool) {
        // Converting every element would take longer than reading it.
        if may_be_rough && a.len() <= MAX_BATCH {
            let rough = |values: &[f32]| values.iter().fold(0.0, |sum, &x| fma_f32(x, x, sum));
            let is_in_range = |sum: f32| (sum >= pow2(-100) as f32) & (sum < f32::INFINITY);
            let is_good =
                |sum: f32, values: &[f32]| is_in_range(sum) || values.iter().all(|&x| x == 0.0);
            let (of_a, of_b) = (rough(a), rough(b));
            if is_in_range(of_a) & is_in_range(of_b) || {
                rarely();
                is_good(of_a, a) && is_good(of_b, b)
            } {
                return *sums = [sums[0] + f64::from(of_a), sums[1] + f64::from(of_b)];
            }
        }
        let add = |sum, values| plain_sum(sum, values, values, |sum, x, _| fma(x, x, sum));
        *sums = [add(sums[0], a), add(sums[1], b)];
    }

    #[inline(always)]
    fn root(self) -> f64 {
        sqrt(self)
    }

    #[inline(always)]
    fn nearest(self) -> f64 {
        self
    }
}

impl Estimate for Scaled {
    type Value = f64;

    #[inline(always)]
    fn add_squares([of_a, of_b]: &mut [Self; 2], [a, b]: [&[f64]; 2], _: bool) {
        Product.add_to(core::array::from_mut(of_a), a, a);
        Product.add_to(core::array::from_mut(of_b), b, b);
    }

    #[inline(always)]
    fn root(self) -> Self {
        self.sqrt()
    }

    #[inline(always)]
    fn nearest(self) -> f64 {
        self.to_f64()
    }
}

/// What the products of a [`ProductSum`] are of.
pub type Factor<S> = <<S as ProductSum>::Estimate as Estimate>::Value;

/// A sum of products. All zeros stand for none.
pub trait ProductSum: Pod + Send + Sync {
    /// What it gives.
    type Estimate: Estimate;
    /// The sum that settles what this one leaves in doubt; itself, if it never does.
    type Exact: ProductSum<Estimate = Self::Estimate>;
    /// Whether it may give `None`.
    const MAY_DOUBT: bool = false;

    /// Adds the product of each pair, which are elements of the class `E` or of others.
    fn add_products<E: Element>(&mut self, a: &[Factor<Self>], b: &[Factor<Self>]);
    /// Adds another such sum.
    fn add_sum(&mut self, other: &Self);
    /// The sum, to a few more bits than a result has. Zero is positive.
    fn estimate(&self) -> Option<Self::Estimate>;

    /// The bits of the sum as a result.
    #[inline(always)]
    fn rounded<P>(&self, options: &Options<P>) -> Option<u64> {
        Some(encode(self.estimate()?.nearest(), options.result))
    }
}

/// The bounds of a [`Bracket`]. The product of two `f32`s is exact in `f64`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Bounds {
    low: f64,
    high: f64,
}

impl Bounds {
    #[inline(always)]
    fn add_product(&mut self, a: f32, b: f32) {
        let (a, b) = (a.into(), b.into());
        *self = Self { low: fma_down(a, b, self.low), high: fma_up(a, b, self.high) };
    }
}

impl ProductSum for Bounds {
    type Estimate = f64;
    type Exact = Accumulator<f32, true>;
    const MAY_DOUBT: bool = true;

    #[inline(always)]
    fn add_products<E: Element>(&mut self, a: &[f32], b: &[f32]) {
        let pairs = || a.iter().zip(b);
        if a.len() > MAX_BATCH {
            // A CPU cannot cheaply round both ways. No term here is rounded more than 60 times.
            let add = |[sum, size]: [f64; 2], a: f64, b: f64| [sum + a * b, size + (a * b).abs()];
            let [sum, size] = plain_sums([0.0; 2], (a, b), add);
            let error = if sum.is_finite() { size * pow2(-47) } else { 0.0 };
            return self.add_sum(&Self { low: sum - error, high: sum + error });
        }
        // A product of halves is usually an `f32`, and then needs one conversion and not two.
        if E::SIZE == 2 {
            let loss = |(&a, &b)| excess_f32(a, b, fma_down_f32(a, b, 0.0)).to_bits();
            if pairs().fold(0, |losses, pair| losses | loss(pair)) == 0 {
                for (&a, &b) in pairs() {
                    let product = fma_down_f32(a, b, 0.0).into();
                    self.add_sum(&Self { low: product, high: product });
                }
                return;
            }
            // In a loop, or the conversions would be made before the test, and take many registers.
            rarely();
            return one_by_one(a, b, |a, b, _| self.add_product(a, b));
        }
        pairs().for_each(|(&a, &b)| self.add_product(a, b));
    }

    #[inline(always)]
    fn add_sum(&mut self, other: &Self) {
        *self = Self { low: add_down(self.low, other.low), high: add_up(self.high, other.high) };
    }

    #[inline(always)]
    fn estimate(&self) -> Option<f64> {
        let is_vague = self.high - self.low > self.high.abs() * pow2(-28);
        (!is_vague).then_some(self.high + 0.0)
    }

    #[inline(always)]
    fn rounded<P>(&self, options: &Options<P>) -> Option<u64> {
        let bracket = Bracket { low: self.low, high: self.high, skipped: 0 };
        Total::<F32, false>::finish(&bracket, 0, Count::lone(1), &options.with(TotalParams::PLAIN))
    }
}

impl ProductSum for Accumulator<f32, true> {
    type Estimate = f64;
    type Exact = Self;

    #[inline(always)]
    fn add_products<E: Element>(&mut self, a: &[f32], b: &[f32]) {
        one_by_one(
            a,
            b,
            #[inline(always)]
            |a, b, _| self.add_product(a, b),
        );
        self.add_digits(|_| 0);
    }

    #[inline(always)]
    fn add_sum(&mut self, other: &Self) {
        self.add_all(other);
    }

    #[inline(always)]
    fn estimate(&self) -> Option<f64> {
        let total = self.leading(true).filter(|_| self.non_finite == 0.0);
        Some(total.map_or(self.non_finite, |total| total.whole().to_f64(true)))
    }
}

struct Product;

impl Terms<1> for Product {
    #[inline(always)]
    fn of<T: Precise>(&self, a: f64, b: f64) -> [T; 1] {
        [T::from(a) * T::from(b)]
    }
}

impl ProductSum for Scaled {
    type Estimate = Self;
    type Exact = Self;

    #[inline(always)]
    fn add_products<E: Element>(&mut self, a: &[f64], b: &[f64]) {
        Product.add_to(core::array::from_mut(self), a, b);
    }

    #[inline(always)]
    fn add_sum(&mut self, other: &Self) {
        *self = *self + *other;
    }

    #[inline(always)]
    fn estimate(&self) -> Option<Self> {
        Some(*self)
    }
}
