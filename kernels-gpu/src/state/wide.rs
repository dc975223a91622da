//! Variances to `f64` accuracy: compensated, and scaled so that nothing overflows or underflows midway.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use super::spread::{Spread, SpreadParams, choose_pivot, spread};
use super::total::{Float, wide_kernels};
use crate::dtype::DType;
use crate::element::Element;
use crate::fold::{Count, Fold, Kernels, Positions, Work};
use crate::math::{Double, exponent_field, fma, pow2, rarely, rounding, sqrt};
use crate::number::Number;
use crate::options::Options;

/// The power of two that elements are divided by: -600, 0 or 600, whichever puts the largest seen
/// between 2^-474 and 2^424. Its square, with a count and 106 bits of precision, then fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub struct Scale(pub i32);

impl Scale {
    /// The scale of no elements.
    pub const LOWEST: Self = Self(-600);

    /// The scale that the elements of `batch` need.
    #[inline(always)]
    pub fn of<V: Number>(batch: &[V]) -> Self {
        let exponent =
            batch.iter().fold(0, |peak, value| exponent_field(value.to_f64()).max(peak)) - 1023;
        Self(if exponent < -300 {
            -600
        } else if exponent < 300 {
            0
        } else {
            600
        })
    }

    /// What elements are multiplied by.
    #[inline(always)]
    pub fn factor(self) -> f64 {
        pow2(-self.0)
    }

    /// What a value at this scale is multiplied by to bring it to one that is no lower.
    #[inline(always)]
    fn step_to(self, higher: Self) -> f64 {
        pow2((self.0 - higher.0).max(-1023))
    }

    #[inline(always)]
    fn undo(self, value: f64) -> f64 {
        value * pow2(self.0)
    }
}

/// Sums of the scaled distances of some elements from one of them. At 106 bits, cancellation
/// cannot reach the 43 that the result needs, so the pivot never has to move.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct WideMoments {
    /// How many elements.
    pub count: u64,
    /// One of the elements, not scaled.
    pub pivot: f64,
    /// The sum of distances.
    pub first: Double,
    /// The sum of their squares.
    pub second: Double,
    /// The scale of the distances.
    pub scale: Scale,
    /// Zero.
    pub padding: u32,
}

impl WideMoments {
    #[inline(always)]
    fn at(self, scale: Scale) -> Self {
        let step = self.scale.step_to(scale);
        Self {
            first: self.first.scaled(step),
            second: self.second.scaled(step).scaled(step),
            scale,
            ..self
        }
    }

    #[inline(always)]
    fn around(self, pivot: f64) -> Self {
        let factor = self.scale.factor();
        let shift = Double::sum(self.pivot * factor, -pivot * factor);
        let first = self.first + shift * (self.count as f64).into();
        Self { pivot, first, second: self.second + shift * (self.first + first), ..self }
    }
}

/// Adds to `first` and `second` the distance of `value` from `pivot`, and its square. Rounding the
/// distance does no harm to a variance; a `NORM` must get the value back, and so keeps what is lost.
#[inline(always)]
pub fn add_distance<const NORM: bool>(
    [first, second]: [&mut Double; 2],
    value: f64,
    pivot: f64,
    factor: f64,
) {
    let distance = match NORM {
        true => Double::sum(value * factor, -pivot * factor),
        false => fma(value, factor, -pivot * factor).into(),
    };
    first.accumulate(distance.high);
    second.accumulate_square(distance.high);
    if NORM {
        first.low += distance.low;
        second.low = fma(distance.high + distance.high, distance.low, second.low);
    }
}

/// var and std; with `NORM`, good for the Euclidean norm too.
pub struct WideVariance<E, const NORM: bool = false>(PhantomData<E>);

impl<E: Element<Value: Float>, const NORM: bool> Fold for WideVariance<E, NORM> {
    type Element = E;
    type State = WideMoments;
    type Params = SpreadParams;
    type Exact = Self;
    const USUAL_RESULT: Option<DType> = Some(DType::F64);
    const KERNELS: Kernels = wide_kernels::<E>();
    const WORK: Work = Work { absorb: 28, batch: 50, merge: 170 };
    const RESIDENT_BLOCKS: u32 = 3;

    #[inline]
    fn identity() -> WideMoments {
        WideMoments {
            count: 0,
            pivot: 0.0,
            first: Double::ZERO,
            second: Double::ZERO,
            scale: Scale::LOWEST,
            padding: 0,
        }
    }

    #[inline]
    fn absorb(
        state: &mut WideMoments,
        batch: &mut [E::Value],
        _: Positions,
        options: &Options<Self::Params>,
    ) {
        let (pivot, count) = choose_pivot(
            batch,
            (state.count != 0).then_some(state.pivot),
            Float::from_f64,
            options,
        );
        let needed = Scale::of(batch);
        if needed > state.scale {
            rarely();
            *state = state.at(needed);
        }
        let (mut first, mut second, factor) = (state.first, state.second, state.scale.factor());
        for value in &*batch {
            add_distance::<NORM>([&mut first, &mut second], value.to_f64(), pivot, factor);
        }
        *state = WideMoments {
            count: state.count + count,
            pivot,
            first: first.normalized(),
            second: second.normalized(),
            ..*state
        };
    }

    #[inline]
    fn merge(a: WideMoments, b: WideMoments) -> WideMoments {
        let scale = a.scale.max(b.scale);
        let pivot = if a.count != 0 { a.pivot } else { b.pivot };
        let (a, b) = (a.at(scale), b.at(scale).around(pivot));
        WideMoments {
            count: a.count + b.count,
            pivot,
            first: a.first + b.first,
            second: a.second + b.second,
            scale,
            padding: 0,
        }
    }

    #[inline(always)]
    fn finish(
        state: &WideMoments,
        _: u32,
        _: Count,
        options: &Options<Self::Params>,
    ) -> Option<u64> {
        let WideMoments { count, first, second, scale, .. } = *state;
        let scatter = second * (count as f64).into() + -(first * first);
        Some(rounding::encode(
            spread(scatter.high, scale.undo(1.0), count, options),
            options.result,
        ))
    }
}

impl<E: Element<Value: Float>> Spread for WideVariance<E, true> {
    #[inline]
    fn norm(state: &WideMoments) -> f64 {
        state.scale.undo(sqrt(state.around(0.0).second.high))
    }
}
