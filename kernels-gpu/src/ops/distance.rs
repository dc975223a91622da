//! distance.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use crate::element::{Element, F32, F64};
use crate::fold::{Count, Fold, Kernels, Positions, Work};
use crate::math::fma;
use crate::math::rounding::encode;
use crate::operation::{Choice, Operation, Precision, float_type};
use crate::options::{Flag, Options};
use crate::state::pairs::{operands, plain_sum};
use crate::state::product_sum::Estimate;
use crate::state::scaled::{Precise, Scaled, Terms};

/// The 1, 2 or infinity norm of a - b.
pub const DISTANCE: Operation = Operation::new("distance", float_type, |request| {
    let norm = Norm { squares: (request.ord == 2.0).into(), is_peak: (request.ord > 2.0).into() };
    match request.precision() {
        Precision::Narrow => Choice::of::<Distance>(norm),
        Precision::Wide | Precision::Integer => Choice::of::<WideDistance>(norm),
    }
})
.of_pairs();

/// For floats of up to 32 bits.
pub type Distance<E = F32> = Gaps<E, f64>;
/// To `f64` accuracy.
pub type WideDistance<E = F64> = Gaps<E, Scaled>;

/// Which norm. With neither flag, it is the sum of magnitudes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Norm {
    squares: Flag,
    is_peak: Flag,
}

/// A sum of the gaps between pairs.
pub trait GapSum: Estimate {
    /// Adds each gap, or its square.
    fn add_gaps(&mut self, a: &[Self::Value], b: &[Self::Value], norm: Norm);
    /// The greatest gap, or NaN, as a magnitude.
    fn peak(a: &[Self::Value], b: &[Self::Value]) -> f64;
}

impl GapSum for f64 {
    #[inline(always)]
    fn add_gaps(&mut self, a: &[f32], b: &[f32], norm: Norm) {
        *self += match norm.squares.is_on() {
            true => plain_sum(0.0, a, b, |sum, a, b| fma(a - b, a - b, sum)),
            false => plain_sum(0.0, a, b, |sum, a, b| sum + (a - b).abs()),
        };
    }

    #[inline(always)]
    fn peak(a: &[f32], b: &[f32]) -> f64 {
        let gaps = a.iter().zip(b).map(|(a, b)| (a - b).abs().to_bits());
        f64::from(f32::from_bits(gaps.fold(0, u32::max))).abs()
    }
}

impl Terms<1> for Norm {
    #[inline(always)]
    fn of<T: Precise>(&self, a: f64, b: f64) -> [T; 1] {
        let gap = if a < b { T::difference(b, a) } else { T::difference(a, b) };
        [if self.squares.is_on() { gap * gap } else { gap }]
    }
}

impl GapSum for Scaled {
    #[inline(always)]
    fn add_gaps(&mut self, a: &[f64], b: &[f64], norm: Norm) {
        norm.add_to(core::array::from_mut(self), a, b);
    }

    #[inline(always)]
    fn peak(a: &[f64], b: &[f64]) -> f64 {
        f64::from_bits(a.iter().zip(b).map(|(a, b)| (a - b).abs().to_bits()).fold(0, u64::max))
    }
}

/// What a norm needs: one of the two.
#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub struct SumAndPeak<S> {
    sum: S,
    /// The bits of a magnitude, among which NaNs are the greatest.
    peak: u64,
}

// SAFETY: the fields are plain data, and `Gaps::identity` does not compile if there is padding.
unsafe impl<S: Pod> Pod for SumAndPeak<S> {}

/// A norm of the gaps, which `S` sums.
pub struct Gaps<E, S>(PhantomData<(E, S)>);

impl<E: Element<Value = S::Value>, S: GapSum> Fold for Gaps<E, S> {
    type Element = E;
    type State = SumAndPeak<S>;
    type Params = Norm;
    type Exact = Self;
    const IS_BINARY: bool = true;
    const KERNELS: Kernels = if E::SIZE < 8 { Kernels::All } else { Kernels::General };
    const WORK: Work = Work { absorb: if E::SIZE < 8 { 6 } else { 40 }, ..Work::LIGHT };

    #[inline(always)]
    fn identity() -> Self::State {
        const { assert!(size_of::<Self::State>() == size_of::<S>() + 8) };
        Zeroable::zeroed()
    }

    #[inline(always)]
    fn absorb(
        state: &mut Self::State,
        batch: &mut [E::Value],
        _: Positions,
        options: &Options<Norm>,
    ) {
        let (a, b) = operands(batch, false, options);
        if options.params.is_peak.is_on() {
            state.peak = state.peak.max(S::peak(a, b).to_bits());
        } else {
            state.sum.add_gaps(a, b, options.params);
        }
    }

    #[inline(always)]
    fn merge(a: Self::State, b: Self::State) -> Self::State {
        SumAndPeak { sum: a.sum + b.sum, peak: a.peak.max(b.peak) }
    }

    #[inline(always)]
    fn finish(state: &Self::State, _: u32, _: Count, options: &Options<Norm>) -> Option<u64> {
        let Norm { squares, is_peak } = options.params;
        let sum = if squares.is_on() { state.sum.root() } else { state.sum };
        let norm = if is_peak.is_on() { f64::from_bits(state.peak) } else { sum.nearest() };
        Some(encode(norm, options.result))
    }
}
