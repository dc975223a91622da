//! Several statistics in one read, by running three folds side by side.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use super::bracket::Total;
use super::exact::ExactSum;
use super::integer::{IntegerMoments, IntegerTotal};
use super::moments::Variance;
use super::range::{Range, extreme};
use super::wide::{WideTotal, WideVariance};
use super::{Fold, Ranks, Value, Work};
use crate::element::{Element, MAX_TILE};
use crate::math::{opaque, rarely, rounding};
use crate::number::Number;
use crate::options::{DType, Op, Options};

/// A fold whose ops include mean.
pub trait Mean: Fold {
    /// The mean as an `f64`, at least as accurate as in the input's own type; `None` if in doubt.
    #[inline]
    fn precise_mean(state: &Self::State, options: &Options) -> Option<f64> {
        Self::finish(state, 0, &Options { op: Op::Mean, result: DType::F64, ..*options })
            .map(f64::from_bits)
    }
}

/// A fold whose ops include var and std.
pub trait Spread: Fold {
    /// The Euclidean norm, which follows from the same sums.
    fn norm(state: &Self::State) -> f64;
}

/// The states of the three folds, and the counts.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Summary<V, T, M> {
    /// The state of the mean.
    pub total: T,
    /// The state of the spread.
    pub moments: M,
    /// The least and the greatest element, for stats only.
    pub range: [V; 2],
    /// NaNs, for stats only.
    pub nans: u64,
    /// Infinities, for stats only.
    pub infinities: u64,
    /// Zeros of either sign, for stats only.
    pub zeros: u64,
}

impl<V: Number, T, M> Summary<V, T, M> {
    /// Takes `tile` into the range and the counts, which only stats reports. Returns whether it has
    /// values that are not finite. Those become NaNs, which the other folds know how to leave out.
    #[inline(always)]
    fn survey<E: Element<Value = V>>(&mut self, tile: &mut [V]) -> bool {
        let merge_ranges = Range::<E>::merge;
        let mut range =
            tile[1..].iter().fold([tile[0]; 2], |range, &value| merge_ranges(range, [value; 2]));
        // Or LLVM would add each one in 64 bits.
        self.zeros +=
            u64::from(opaque(tile.iter().map(|&value| u32::from(value == V::ZERO)).sum()));

        let is_finite = |[least, greatest]: [V; 2]| least > V::LOWEST && greatest < V::HIGHEST;
        let filler = V::NAN.filter(|_| !is_finite(range));
        if let Some(nan) = filler {
            rarely();
            let (mut nans, mut non_finite) = (0_u32, 0_u32);
            range = Range::<E>::identity();
            for value in tile {
                nans += u32::from(value.is_nan());
                if is_finite([*value; 2]) {
                    range = merge_ranges(range, [*value; 2]);
                } else {
                    (*value, non_finite) = (nan, non_finite + 1);
                }
            }
            self.nans += u64::from(nans);
            self.infinities += u64::from(non_finite - nans);
        }
        self.range = merge_ranges(self.range, range);
        filler.is_some()
    }
}

/// stats, which leaves out whatever is not finite, and meanvar, which does not.
pub struct Statistics<T, M>(PhantomData<(T, M)>);

/// For floats of up to 32 bits.
pub type NarrowStats<E> = Statistics<Total<E, false>, Variance<E>>;
/// The same, never in doubt.
pub type ExactStats<E> = Statistics<ExactSum<E>, Variance<E>>;
/// To `f64` accuracy.
pub type WideStats<E> = Statistics<WideTotal<E, false>, WideVariance<E, true>>;
/// For integers.
pub type IntegerStats<E> = Statistics<IntegerTotal<E>, IntegerMoments<E>>;

#[inline(always)]
fn absorb_both<T: Fold, M: Fold<Element = T::Element>>(
    (total, moments): (&mut T::State, &mut M::State),
    tile: &mut [Value<T>],
    ranks: Ranks,
    options: &Options,
) {
    let mut copy = [Number::ZERO; MAX_TILE];
    copy[..tile.len()].copy_from_slice(tile);
    T::absorb(total, &mut copy[..tile.len()], ranks, options);
    M::absorb(moments, tile, ranks, options);
}

impl<T: Mean, M: Spread<Element = T::Element>> Fold for Statistics<T, M>
where
    T::Exact: Mean<Exact = T::Exact>,
{
    type Element = T::Element;
    type State = Summary<Value<T>, T::State, M::State>;
    type Exact = Statistics<T::Exact, M>;
    const WORK: Work = Work {
        absorb: T::WORK.absorb + M::WORK.absorb + 4,
        tile: T::WORK.tile + M::WORK.tile + 10,
        merge: T::WORK.merge + M::WORK.merge + 20,
    };
    const MAY_DOUBT: bool = T::MAY_DOUBT;
    const HAS_FIELDS: bool = true;
    const RESIDENT_BLOCKS: u32 =
        if size_of::<Self::State>() <= 96 && T::Element::SIZE > 1 { 3 } else { 2 };

    #[inline]
    fn identity() -> Self::State {
        Summary {
            total: T::identity(),
            moments: M::identity(),
            range: Range::<T::Element>::identity(),
            nans: 0,
            infinities: 0,
            zeros: 0,
        }
    }

    #[inline]
    fn absorb(state: &mut Self::State, tile: &mut [Value<T>], ranks: Ranks, options: &Options) {
        let left_out = options.op == Op::Stats && state.survey::<T::Element>(tile);
        let skip_nan = options.skip_nan | u32::from(left_out);
        let (mut total, mut moments) = (state.total, state.moments);
        let options = |skip_nan: u32| Options { op: Op::Mean, skip_nan, ..*options };
        // With nothing to leave out, both folds read the same values, and each is widened once. An
        // exact total is too long, and too slow, to be compiled twice for that.
        if Value::<T>::NAN.is_some() && size_of::<T::State>() <= 32 && skip_nan == 0 {
            absorb_both::<T, M>((&mut total, &mut moments), tile, ranks, &options(0));
        } else {
            absorb_both::<T, M>((&mut total, &mut moments), tile, ranks, &options(skip_nan));
        }
        (state.total, state.moments) = (total, moments);
    }

    #[inline]
    fn merge(a: Self::State, b: Self::State) -> Self::State {
        Summary {
            total: T::merge(a.total, b.total),
            moments: M::merge(a.moments, b.moments),
            range: Range::<T::Element>::merge(a.range, b.range),
            nans: a.nans + b.nans,
            infinities: a.infinities + b.infinities,
            zeros: a.zeros + b.zeros,
        }
    }

    #[inline]
    fn finish(state: &Self::State, field: u32, options: &Options) -> Option<u64> {
        let Summary { total, moments, range, nans, infinities, zeros } = *state;
        let is_stats = options.op == Op::Stats;
        let value = match (is_stats, field) {
            (false, 0) => return T::finish(&total, 0, &Options { op: Op::Mean, ..*options }),
            (false, _) | (true, 4) => {
                return M::finish(
                    &moments,
                    0,
                    &Options { op: if is_stats { Op::Std } else { Op::Var }, ..*options },
                );
            }
            (true, 0 | 1) if options.count == nans + infinities => f64::NAN,
            (true, 0..=2) => extreme(
                range,
                if field == 0 {
                    Op::Min
                } else if field == 1 {
                    Op::Max
                } else {
                    Op::AbsMax
                },
            )
            .to_f64(),
            (true, 3) => T::precise_mean(&total, options)?,
            (true, 5) => M::norm(&moments),
            (true, _) => {
                (if field == 6 {
                    nans
                } else if field == 7 {
                    infinities
                } else {
                    zeros
                }) as f64
            }
        };
        Some(rounding::encode(value, DType::F64))
    }
}
