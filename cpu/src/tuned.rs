//! Which built-in folds have lanes of their own. Any other gets plain ones.
//!
//! Classes of element with the same values share their lanes. docs/files.md has the times that the
//! slow rates come from.

use std::marker::PhantomData;

use warpfold_kernels::element::{BF16, Element, F8, F16, F32, F64, I8, U8, X16, X32, X64};
use warpfold_kernels::fold::Fold;
use warpfold_kernels::ops::arg::Arg;
use warpfold_kernels::ops::count::Nonzeros;
use warpfold_kernels::ops::logsumexp::{LogSumExp, WideLogSumExp};
use warpfold_kernels::ops::prod::{IntegerProduct, Product};
use warpfold_kernels::ops::stats::{IntegerStats, Statistics, Stats, WideStats};
use warpfold_kernels::state::accumulator::Term;
use warpfold_kernels::state::bracket::Total;
use warpfold_kernels::state::compensated::WideTotal;
use warpfold_kernels::state::exact::ExactTotal;
use warpfold_kernels::state::integer::{IntegerMoments, IntegerTotal};
use warpfold_kernels::state::moments::Variance;
use warpfold_kernels::state::range::Range;
use warpfold_kernels::state::total::Float;
use warpfold_kernels::state::wide::WideVariance;

use crate::lanes::LANES;
use crate::lanes::compensated::WideTotalLanes;
use crate::lanes::exact::ExactLanes;
use crate::lanes::exponential::{LogSumExpLanes, WideLogSumExpLanes};
use crate::lanes::narrow::{TotalLanes, VarianceLanes};
use crate::lanes::order::{ArgLanes, Keyed, RangeLanes};
use crate::lanes::product::ProductLanes;
use crate::lanes::stats::StatsLanes;
use crate::lanes::tally::{
    CountLanes, IntegerProductLanes, IntegerTotalLanes, LongTotalLanes, MediumMomentLanes,
    SmallMomentLanes,
};
use crate::lanes::wide::WideVarianceLanes;
use crate::lossless::Lossless;
use crate::recipe::{OnCpu, Recipe, plain};
use crate::widen::Widen;

/// A fold that does not take plain lanes of its own element.
trait Tuned {
    const ON_CPU: OnCpu;
}

/// `lanes! { [generics] Fold: Element => Lanes, slow rate; }`
macro_rules! lanes {
    ($([$($generics:tt)*] $fold:ty: $element:ty => $lanes:ty, $rate:expr;)*) => {$(
        impl<$($generics)*> Tuned for $fold {
            const ON_CPU: OnCpu = OnCpu::new(Recipe::lanes::<$element, $lanes>()).at_rate($rate);
        }
    )*};
}

impl<E: Widen<Value = f32>, const SQUARES: bool> Tuned for Total<E, SQUARES>
where
    f32: Term<SQUARES>,
{
    const ON_CPU: OnCpu = OnCpu {
        lossless: Lossless::of::<Total<F32, SQUARES>, _, SQUARES>().if_likely::<E, SQUARES>(),
        ..OnCpu::new(Recipe::lanes::<E, TotalLanes<SQUARES>>())
    };
}

impl<E: Widen<Value: Term<SQUARES>>, const SQUARES: bool> Tuned for WideTotal<E, SQUARES> {
    const ON_CPU: OnCpu = OnCpu {
        lossless: Lossless::of::<WideTotal<E::Shared, SQUARES>, _, SQUARES>()
            .if_likely::<E, SQUARES>(),
        ..OnCpu::new(Recipe::lanes::<E, WideTotalLanes<E::Shared, SQUARES>>())
    };
}

const SLOW: Option<f64> = Some(2e9);
const LESS_SLOW: Option<f64> = Some(3.8e9);

/// The rate of a fold that takes about a nanosecond for each `f32`.
const fn busy<E: Element>() -> Option<f64> {
    if E::SIZE >= 4 { LESS_SLOW } else { SLOW }
}

lanes! {
    [E: Widen<Value: Term<SQUARES>>, const SQUARES: bool] ExactTotal<E, SQUARES>: E => ExactLanes<E::Shared, SQUARES>, None;
    [E: Widen<Value = f32>] Variance<E>: E => VarianceLanes, None;
    [E: Widen<Value = f32>] LogSumExp<E>: E => LogSumExpLanes, busy::<E>();
    [E: Widen<Value: Float>] Product<E>: E => ProductLanes<E::Shared>, busy::<E>();
    [E: Widen<Value: Float>] WideVariance<E>: E => WideVarianceLanes<E::Shared, false>, if E::SIZE == 8 { SLOW } else { None };

    [E: Widen<Value = f32>] Stats<E>: E => StatsLanes<F32, TotalLanes<false>, VarianceLanes>, busy::<E>();
    [E: Widen<Value = f32>] Statistics<ExactTotal<E, false>, Variance<E>>: E => StatsLanes<F32, ExactLanes<F32, false>, VarianceLanes>, None;
    [E: Widen<Value: Term<false> + Keyed>] Statistics<ExactTotal<E, false>, WideVariance<E, true>>: E => StatsLanes<E::Shared, ExactLanes<E::Shared, false>, WideVarianceLanes<E::Shared, true>>, None;
    [E: Widen<Value: Term<false> + Keyed>] WideStats<E>: E => StatsLanes<E::Shared, WideTotalLanes<E::Shared, false>, WideVarianceLanes<E::Shared, true>>, SLOW;
}

macro_rules! floats {
    ($($class:ty => $shared:ty, $value:ty;)*) => {
        lanes! { $(
            [] Range<$class>: $class => RangeLanes<$shared, $value>, None;
            [] Arg<$class>: $class => ArgLanes<$shared, $value>, None;
            [] Nonzeros<$class>: $class => CountLanes<$shared, $value>, None;
        )* }
    };
}
floats! { F8 => F32, f32; F16 => F32, f32; BF16 => F32, f32; F32 => F32, f32; F64 => F64, f64; }

/// Squares of more than 64 bits cannot be summed in a vector, so 64-bit integers have plain lanes.
macro_rules! integer_moments {
    ($($class:ty => $shared:ty, $value:ty, $lanes:ty;)*) => {
        lanes! { $(
            [] IntegerMoments<$class>: $class => $lanes, None;
            [] IntegerStats<$class>: $class => StatsLanes<$shared, IntegerTotalLanes<$shared, $value>, $lanes>, SLOW;
        )* }
    };
}
integer_moments! {
    U8 => X16, i32, SmallMomentLanes;
    I8 => X16, i32, SmallMomentLanes;
    X16 => X16, i32, SmallMomentLanes;
    X32 => X32, i64, MediumMomentLanes;
}

impl Tuned for IntegerStats<X64> {
    const ON_CPU: OnCpu = plain::<Self>().at_rate(SLOW);
}

/// Widening would be most of the work for these folds of integers. Each class has its lanes in a
/// set, its unsigned and signed types with their lanes of sums, and its lanes of counts.
macro_rules! stored_integers {
    ($($class:ty => $shared:ty, $n:literal, [$($stored:ty: $total:ty),*], $count:ty;)*) => {$(
        stored_integers!(Range<$class>, $n, $(RangeLanes<$shared, $stored, $n>),*);
        stored_integers!(Arg<$class>, $n, $(ArgLanes<$shared, $stored, $n>),*);
        stored_integers!(IntegerTotal<$class>, LANES, $($total),*);
        stored_integers!(Nonzeros<$class>, $n, $count, $count);
    )*};
    ($fold:ty, $n:tt, $($lanes:ty),*) => {
        impl Tuned for $fold {
            const ON_CPU: OnCpu = OnCpu::by_sign([$(Recipe::stored::<$lanes, $n>()),*]);
        }
    };
}
stored_integers! {
    U8 => U8, 64, [u8: IntegerTotalLanes<X16, u8>, u8: IntegerTotalLanes<X16, u8>], CountLanes<X16, u8, 64>;
    I8 => X16, 64, [i8: IntegerTotalLanes<X16, i8>, i8: IntegerTotalLanes<X16, i8>], CountLanes<X16, u8, 64>;
    X16 => X16, 32, [u16: IntegerTotalLanes<X16, u16>, i16: IntegerTotalLanes<X16, i16>], CountLanes<X16, u16, 32>;
    X32 => X32, 16, [u32: IntegerTotalLanes<X32, u32>, i32: IntegerTotalLanes<X32, i32>], CountLanes<X32, u32>;
    X64 => X64, 16, [u64: LongTotalLanes<u64>, i64: LongTotalLanes<i64>], CountLanes<X64, u64>;
}

impl<E: Widen> Tuned for WideLogSumExp<E> {
    const ON_CPU: OnCpu =
        OnCpu::new(Recipe::in_f64::<E, WideLogSumExpLanes>()).at_rate(Some(0.3e9 * E::SIZE as f64));
}

lanes! {
    [] IntegerProduct<U8>: U8 => IntegerProductLanes<X16, i32>, SLOW;
    [] IntegerProduct<I8>: I8 => IntegerProductLanes<X16, i32>, SLOW;
    [] IntegerProduct<X16>: X16 => IntegerProductLanes<X16, i32>, SLOW;
    [] IntegerProduct<X32>: X32 => IntegerProductLanes<X32, i64>, LESS_SLOW;
}

impl Tuned for IntegerProduct<X64> {
    const ON_CPU: OnCpu =
        OnCpu::new(Recipe::stored::<IntegerProductLanes<X64, u64>, LANES>()).at_rate(LESS_SLOW);
}

/// `Pick::<F>::ON_CPU` is the inherent constant if `F` is [`Tuned`], and otherwise the trait's.
struct Pick<F>(PhantomData<F>);

impl<F: Tuned> Pick<F> {
    const ON_CPU: OnCpu = F::ON_CPU;
}

trait Untuned {
    const ON_CPU: OnCpu;
}

impl<F: Fold<Element: Widen>> Untuned for Pick<F> {
    const ON_CPU: OnCpu = plain::<F>();
}

/// A fold of the catalog. It is compiled here, and not again with each change to the host.
pub trait BuiltIn {
    /// The fold, and its exact counterpart.
    const COMPILED: &'static [OnCpu; 2];
}

macro_rules! built_in {
    ($($name:ident: [$(($element:ident, $fold:ty))*])*) => {$($(
        impl BuiltIn for $fold {
            const COMPILED: &'static [OnCpu; 2] = {
                static COMPILED: [OnCpu; 2] = [Pick::<$fold>::ON_CPU, Pick::<<$fold as Fold>::Exact>::ON_CPU];
                &COMPILED
            };
        }
    )*)*};
}
warpfold_kernels::with_folds!(built_in);
