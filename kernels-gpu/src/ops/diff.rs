//! diff: how two tensors differ, in one read of each.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use super::cosine::cosine;
use crate::dtype::DType;
use crate::element::{Element, F64};
use crate::fold::{Count, Fold, Kernels, Positions, Work};
use crate::math::rounding::encode;
use crate::math::{Double, rarely};
use crate::number::Number;
use crate::operation::{Choice, Operation};
use crate::options::Options;
use crate::state::pairs::one_by_one;
use crate::state::scaled::{Precise, Scaled, Terms};

/// Its arguments are an absolute tolerance, and one relative to the second operand.
pub const DIFF: Operation = Operation::new(
    "diff",
    |_| DType::F64,
    |request| {
        let [absolute, relative, ..] = request.arguments;
        Choice::of::<Diff>(Tolerances { absolute, relative })
    },
)
.with_fields(&["max_abs", "at", "rel_l2", "cosine", "differing"])
.with_fixed_options()
.of_pairs();

/// Those of `numpy.isclose`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Tolerances {
    absolute: f64,
    relative: f64,
}

/// What is known of some pairs.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Differences {
    /// Σ(a - b)², Σab, Σa² and Σb².
    sums: [Scaled; 4],
    /// The bits of the greatest gap, among which NaN is the greatest, and its first position.
    peak: u64,
    at: u64,
    differing: u64,
}

impl Differences {
    #[inline(always)]
    fn note(&mut self, gap: u64, at: u64) {
        if gap > self.peak || (gap == self.peak && at < self.at) {
            (self.peak, self.at) = (gap, at);
        }
    }
}

/// A value whose distance from another is zero only if they are equal.
pub trait Compared: Number {
    /// `|self - other|`.
    fn gap(self, other: Self) -> f64;
}

impl Compared for f64 {
    #[inline(always)]
    fn gap(self, other: f64) -> f64 {
        let gap = (self - other).abs();
        if gap.is_nan() { f64::NAN } else { gap }
    }
}

impl Compared for i128 {
    #[inline(always)]
    fn gap(self, other: i128) -> f64 {
        Double::from_u128(self.abs_diff(other)).high
    }
}

/// The fold. An infinity or NaN that both have is no difference, and counts as zero.
pub struct Diff<E = F64>(PhantomData<E>);

impl<E> Terms<4> for Diff<E> {
    #[inline(always)]
    fn of<T: Precise>(&self, a: f64, b: f64) -> [T; 4] {
        let (gap, a, b) = (T::difference(a, b), T::from(a), T::from(b));
        [gap * gap, a * b, a * a, b * b]
    }
}

impl<E: Element<Value: Compared>> Fold for Diff<E> {
    type Element = E;
    type State = Differences;
    type Params = Tolerances;
    type Exact = Self;
    const IS_BINARY: bool = true;
    const HAS_FIELDS: bool = true;
    const USES_POSITIONS: bool = true;
    const KERNELS: Kernels = Kernels::General;
    const WORK: Work = Work { absorb: 90, batch: 120, merge: 200 };

    #[inline(always)]
    fn identity() -> Differences {
        Differences::zeroed()
    }

    #[inline(always)]
    fn absorb(
        state: &mut Differences,
        batch: &mut [E::Value],
        positions: Positions,
        options: &Options<Tolerances>,
    ) {
        let (a, b) = batch.split_at_mut(batch.len() / 2);
        let Tolerances { absolute, relative } = options.params;
        let mut peak = 0;
        for (a, b) in a.iter_mut().zip(&mut *b) {
            let is_same = (*a == *b) | (a.is_nan() & b.is_nan());
            let is_shared = is_same & !a.to_f64().is_finite();
            (*a, *b) = if is_shared { (Number::ZERO, Number::ZERO) } else { (*a, *b) };
            let (gap, size) = (a.gap(*b), b.to_f64().abs());
            let is_close = (gap <= absolute + relative * size) & size.is_finite();
            state.differing += u64::from(!(is_same | is_close));
            peak = gap.to_bits().max(peak);
        }
        if peak >= state.peak.max(1) {
            rarely();
            one_by_one(a, b, |a, b, index| {
                let position = positions.first + positions.step * i64::from(index);
                if a != b {
                    state.note(a.gap(b).to_bits(), position as u64);
                }
            });
        }
        Self(PhantomData).add_to(&mut state.sums, a, b);
    }

    #[inline(always)]
    fn merge(mut a: Differences, b: Differences) -> Differences {
        for sum in 0..4 {
            a.sums[sum] = a.sums[sum] + b.sums[sum];
        }
        a.note(b.peak, b.at);
        Differences { differing: a.differing + b.differing, ..a }
    }

    #[inline(always)]
    fn finish(state: &Differences, field: u32, _: Count, _: &Options<Tolerances>) -> Option<u64> {
        let [gaps, products, first, second] = state.sums;
        let value = match field {
            0 => f64::from_bits(state.peak),
            1 => state.at as f64,
            2 if state.peak == 0 => 0.0,
            2 => (gaps / second).sqrt().to_f64(),
            3 => cosine(products, [first, second]),
            _ => state.differing as f64,
        };
        Some(encode(value, DType::F64))
    }
}
