//! meanvar and stats: several statistics in one read, by running three folds side by side.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use super::sum::{IntegerSum, Sum, WideSum};
use super::var::{IntegerVar, Var};
use crate::dtype::DType;
use crate::element::{Element, F32, MAX_BATCH, X32};
use crate::fold::{Count, Fold, Kernels, Positions, Value, Work};
use crate::math::{opaque, rarely, rounding};
use crate::number::Number;
use crate::operation::{Choice, Operation, Precision, Request, float_type};
use crate::options::{Flag, Options};
use crate::state::range::{Range, RangeParams};
use crate::state::spread::{Spread, SpreadParams};
use crate::state::total::{Mean, TotalParams};
use crate::state::wide::WideVariance;

/// The mean and the variance.
pub const MEANVAR: Operation = Operation::new("meanvar", float_type, |request| {
    statistics(request, SpreadParams::variance(request.ddof), Flag::OFF)
})
.with_fields(&["mean", "var"]);

/// A survey of the finite elements, and counts of the others.
pub const STATS: Operation = Operation::new(
    "stats",
    |_| DType::F64,
    |request| {
        // They are reported as `f64`, but are only as accurate as the input's own type needs.
        let request = Request { result: request.input, ..*request };
        statistics(&request, SpreadParams::deviation(request.ddof), Flag::ON)
    },
)
.with_fields(&["min", "max", "absmax", "mean", "std", "l2", "nan", "inf", "zero"])
.with_fixed_options();

fn statistics(request: &Request, spread: SpreadParams, surveys: Flag) -> Choice {
    let params = StatsParams { spread, surveys, padding: 0 };
    match request.precision() {
        Precision::Narrow => Choice::of::<Stats>(params),
        Precision::Wide => Choice::of::<WideStats>(params),
        Precision::Integer => Choice::of::<IntegerStats>(params),
    }
}

/// Which statistics to take.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct StatsParams {
    /// For the fold of the spread.
    pub spread: SpreadParams,
    /// Takes the range and the counts too, and leaves out whatever is not finite.
    pub surveys: Flag,
    padding: u32,
}

/// The states of the three folds, and the counts.
#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub struct Summary<V, T, M>
where
    V: Copy,
{
    /// The state of the mean.
    pub total: T,
    /// The state of the spread.
    pub moments: M,
    /// For a survey only.
    pub survey: Survey<V>,
}

// SAFETY: the fields are plain data, and `Statistics::identity` does not compile for a summary with
// padding between or after them.
unsafe impl<V: Pod, T: Pod, M: Pod> Pod for Summary<V, T, M> {}

/// The range of the finite elements, and counts of the special ones.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Survey<V> {
    /// The least and the greatest element.
    pub range: [V; 2],
    /// NaNs.
    pub nans: u64,
    /// Infinities.
    pub infinities: u64,
    /// Zeros of either sign.
    pub zeros: u64,
}

impl<V: Number> Survey<V> {
    /// Takes in `batch`, and returns whether it has values that are not finite. Those become NaNs,
    /// which the other folds know how to leave out.
    #[inline(always)]
    fn absorb<E: Element<Value = V>>(&mut self, batch: &mut [V]) -> bool {
        let merge_ranges = Range::<E>::merge;
        let mut range =
            batch[1..].iter().fold([batch[0]; 2], |range, &value| merge_ranges(range, [value; 2]));
        // Or LLVM would add each one in 64 bits.
        self.zeros +=
            u64::from(opaque(batch.iter().map(|&value| u32::from(value == V::ZERO)).sum()));

        let is_finite = |[least, greatest]: [V; 2]| least > V::LOWEST && greatest < V::HIGHEST;
        let filler = V::NAN.filter(|_| !is_finite(range));
        if let Some(nan) = filler {
            rarely();
            let (mut nans, mut non_finite) = (0_u32, 0_u32);
            range = Range::<E>::identity();
            for value in batch {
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

/// A total `T` and a spread `M`, side by side.
pub struct Statistics<T, M>(PhantomData<(T, M)>);

/// For floats of up to 32 bits.
pub type Stats<E = F32> = Statistics<Sum<E>, Var<E>>;
/// To `f64` accuracy.
pub type WideStats<E = F32> = Statistics<WideSum<E>, WideVariance<E, true>>;
/// For integers.
pub type IntegerStats<E = X32> = Statistics<IntegerSum<E>, IntegerVar<E>>;

#[inline(always)]
fn absorb_both<T: Mean, M: Spread<Element = T::Element>>(
    Summary { total, moments, .. }: &mut Summary<Value<T>, T::State, M::State>,
    batch: &mut [Value<T>],
    positions: Positions,
    options: &Options<StatsParams>,
) {
    let mut copy = [Number::ZERO; MAX_BATCH];
    copy[..batch.len()].copy_from_slice(batch);
    T::absorb_beside(total, &mut copy[..batch.len()], positions, &options.with(TotalParams::MEAN));
    M::absorb(moments, batch, positions, &options.with(options.params.spread));
}

impl<T: Mean, M: Spread<Element = T::Element>> Fold for Statistics<T, M>
where
    T::Exact: Mean<Exact = T::Exact>,
{
    type Element = T::Element;
    type State = Summary<Value<T>, T::State, M::State>;
    type Params = StatsParams;
    type Exact = Statistics<T::Exact, M>;
    const WORK: Work = Work {
        absorb: T::WORK.absorb + M::WORK.absorb + 4,
        batch: T::WORK.batch + M::WORK.batch + 10,
        merge: T::WORK.merge + M::WORK.merge + 20,
    };
    const MAY_DOUBT: bool = T::MAY_DOUBT;
    const HAS_FIELDS: bool = true;
    const KERNELS: Kernels = match T::KERNELS {
        Kernels::General => Kernels::General,
        // A narrow input with a wide result is rare.
        _ if T::WORK.is_heavy() && T::Element::SIZE < 8 => Kernels::General,
        _ => Kernels::Large,
    };
    const RESIDENT_BLOCKS: u32 =
        if size_of::<Self::State>() <= 96 && T::Element::SIZE > 1 { 3 } else { 2 };

    #[inline]
    fn identity() -> Self::State {
        const {
            let fields =
                size_of::<T::State>() + size_of::<M::State>() + size_of::<Survey<Value<T>>>();
            assert!(size_of::<Self::State>() == fields, "a summary has no padding");
        }
        let range = Range::<T::Element>::identity();
        Summary {
            total: T::identity(),
            moments: M::identity(),
            survey: Survey { range, nans: 0, infinities: 0, zeros: 0 },
        }
    }

    #[inline]
    fn absorb(
        state: &mut Self::State,
        batch: &mut [Value<T>],
        positions: Positions,
        options: &Options<Self::Params>,
    ) {
        let left_out = options.params.surveys.is_on() && state.survey.absorb::<T::Element>(batch);
        let skip_nan = options.skip_nan.is_on() | left_out;
        let options = |skip_nan: bool| Options { skip_nan: skip_nan.into(), ..*options };
        // With nothing to leave out, both folds read the same values, and each is widened once. An
        // exact total is too long, and too slow, to be compiled twice for that.
        if Value::<T>::NAN.is_some() && size_of::<T::State>() <= 32 && !skip_nan {
            absorb_both::<T, M>(state, batch, positions, &options(false));
        } else {
            absorb_both::<T, M>(state, batch, positions, &options(skip_nan));
        }
    }

    #[inline]
    fn merge(mut a: Self::State, b: Self::State) -> Self::State {
        Self::merge_into(&mut a, &b);
        a
    }

    #[inline]
    fn merge_into(state: &mut Self::State, other: &Self::State) {
        T::merge_into(&mut state.total, &other.total);
        M::merge_into(&mut state.moments, &other.moments);
        let (a, b) = (state.survey, other.survey);
        state.survey = Survey {
            range: Range::<T::Element>::merge(a.range, b.range),
            nans: a.nans + b.nans,
            infinities: a.infinities + b.infinities,
            zeros: a.zeros + b.zeros,
        };
    }

    #[inline]
    fn finish(
        state: &Self::State,
        field: u32,
        count: Count,
        options: &Options<Self::Params>,
    ) -> Option<u64> {
        let Summary { total, moments, survey } = state;
        let Survey { range, nans, infinities, zeros } = *survey;
        let (for_total, params) = (options.with(TotalParams::MEAN), &options.params);
        let value = match (params.surveys.is_on(), field) {
            (false, 0) => return T::finish(total, 0, count, &for_total),
            (false, _) | (true, 4) => {
                return M::finish(moments, 0, count, &options.with(params.spread));
            }
            (true, 0 | 1) if count.elements == nans + infinities => f64::NAN,
            (true, 0..=2) => {
                let ends = RangeParams { of_magnitudes: (field == 2).into(), ..RangeParams::LEAST };
                ends.extreme(range, field).to_f64()
            }
            (true, 3) => T::precise_mean(total, count, &for_total)?,
            (true, 5) => M::norm(moments),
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
