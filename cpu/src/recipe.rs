//! Which lanes run each fold.

use warpfold_kernels::element::{Element, F32, I8, U8, X16, X32, X64};
use warpfold_kernels::fold::arg::Arg;
use warpfold_kernels::fold::bracket::Total;
use warpfold_kernels::fold::count::Count;
use warpfold_kernels::fold::exact::{ExactTotal, SUM_DIGITS};
use warpfold_kernels::fold::integer::{Integer, IntegerMoments, IntegerProduct, IntegerTotal};
use warpfold_kernels::fold::logsumexp::{LogSumExp, WideLogSumExp};
use warpfold_kernels::fold::moments::Variance;
use warpfold_kernels::fold::product::Product;
use warpfold_kernels::fold::range::Range;
use warpfold_kernels::fold::stats::{ExactStats, IntegerStats, NarrowStats, WideStats};
use warpfold_kernels::fold::wide::{Float, WideTotal, WideVariance};
use warpfold_kernels::fold::{Fold, Value};
use warpfold_kernels::options::{DType, Options};

use crate::folder::{Folder, new_folder};
use crate::isa::Isa;
use crate::lanes::Lanes;
use crate::lanes::exact::ExactLanes;
use crate::lanes::exponential::LogSumExpLanes;
use crate::lanes::narrow::{TotalLanes, VarianceLanes};
use crate::lanes::order::{ArgLanes, Keyed, RangeLanes};
use crate::lanes::plain::Plain;
use crate::lanes::stats::StatsLanes;
use crate::lanes::tally::{
    CountLanes, IntegerTotalLanes, LongTotalLanes, MediumMomentLanes, SmallMomentLanes,
};
use crate::lanes::wide::{ProductLanes, WideTotalLanes, WideVarianceLanes};
use crate::widen::{Stretch, Widen, copy_all};

/// All that a walker needs of a fold and its element.
#[derive(Clone, Copy)]
pub struct Recipe {
    /// Bytes in an element.
    pub element_size: usize,
    /// Bytes in a value.
    pub value_size: usize,
    /// [`Widen::widen_all`].
    pub widen: unsafe fn(Stretch, DType, Isa),
    /// Makes a folder.
    pub folder: fn(Options, Isa) -> Box<dyn Folder>,
}

impl Recipe {
    /// The recipe for `F`.
    pub const fn of<F: OnCpu>() -> Self {
        Self {
            element_size: F::Element::SIZE,
            value_size: size_of::<Value<F>>(),
            widen: F::Element::widen_all,
            folder: new_folder::<F::Lanes>,
        }
    }

    /// The recipe for lanes that take elements as they are stored.
    const fn stored<L: Lanes>() -> Self {
        let size = size_of::<L::Input>();
        Self { element_size: size, value_size: size, widen: copy_all, folder: new_folder::<L> }
    }

    /// Whether an element is its own value.
    pub fn is_native(&self) -> bool {
        self.element_size == self.value_size
    }

    /// The recipe for the fold that `for_each_fold!` calls `name`, on elements of type `dtype`.
    pub fn named(name: &str, dtype: DType) -> Self {
        // Widening would be most of the work for these.
        macro_rules! try_stored {
            ($($dtype:pat => $class:ty, $stored:ty, $total:ty;)*) => {
                match dtype {
                    $(
                        $dtype if name.starts_with("range_") => return Self::stored::<RangeLanes<$class, $stored>>(),
                        $dtype if name.starts_with("sum_") => return Self::stored::<$total>(),
                    )*
                    _ => {}
                }
            };
        }
        try_stored! {
            DType::Bool | DType::U8 => U8, u8, IntegerTotalLanes<U8, u8>;
            DType::I8 => I8, i8, IntegerTotalLanes<I8, i8>;
            DType::U16 => X16, u16, IntegerTotalLanes<X16, u16>;
            DType::I16 => X16, i16, IntegerTotalLanes<X16, i16>;
            DType::U32 => X32, u32, IntegerTotalLanes<X32, u32>;
            DType::I32 => X32, i32, IntegerTotalLanes<X32, i32>;
            DType::U64 => X64, u64, LongTotalLanes<u64>;
            DType::I64 => X64, i64, LongTotalLanes<i64>;
        }
        macro_rules! try_fold {
            ($name:expr, $fold:ty, $kernels:tt) => {
                if name == $name {
                    return Self::of::<$fold>();
                }
            };
        }
        warpfold_kernels::for_each_fold!(try_fold);
        panic!("there is no fold called {name}");
    }
}

/// A fold that the CPU can run.
pub trait OnCpu: Fold<Element: Widen> {
    /// Lanes of the same fold over the shared element class. [`Plain`] ones suit any fold that
    /// ignores ranks.
    type Lanes: Lanes<
            Input = Value<Self>,
            Fold: Fold<State = Self::State, Element: Element<Value = Value<Self>>>,
        >;
}

impl<E: Widen<Value = f32>> OnCpu for Total<E, false> {
    type Lanes = TotalLanes<false>;
}
impl<E: Widen<Value = f32>> OnCpu for Total<E, true> {
    type Lanes = TotalLanes<true>;
}
impl<E: Widen<Value = f32>, const DIGITS: usize> OnCpu for ExactTotal<E, DIGITS> {
    type Lanes = ExactLanes<DIGITS>;
}
impl<E: Widen<Value = f32>> OnCpu for NarrowStats<E> {
    type Lanes = StatsLanes<F32, TotalLanes<false>, VarianceLanes>;
}
impl<E: Widen<Value = f32>> OnCpu for ExactStats<E> {
    type Lanes = StatsLanes<F32, ExactLanes<SUM_DIGITS>, VarianceLanes>;
}
impl<E: Widen<Value: Float + Keyed>> OnCpu for WideStats<E> {
    type Lanes =
        StatsLanes<E::Shared, WideTotalLanes<E::Shared, false>, WideVarianceLanes<E::Shared, true>>;
}
impl<E: Widen<Value: Integer + Keyed, Shared: Moments>> OnCpu for IntegerStats<E>
where
    <E::Shared as Moments>::Lanes: Lanes<Input = E::Value, Fold = IntegerMoments<E::Shared>>,
{
    type Lanes = StatsLanes<
        E::Shared,
        IntegerTotalLanes<E::Shared, E::Value>,
        <E::Shared as Moments>::Lanes,
    >;
}
impl<E: Widen<Value = f32>> OnCpu for Variance<E> {
    type Lanes = VarianceLanes;
}
impl<E: Widen<Value = f32>> OnCpu for LogSumExp<E> {
    type Lanes = LogSumExpLanes;
}
impl<E: Widen<Value: Float>> OnCpu for Product<E> {
    type Lanes = ProductLanes<E::Shared>;
}
impl<E: Widen<Value: Float>, const SQUARES: bool> OnCpu for WideTotal<E, SQUARES> {
    type Lanes = WideTotalLanes<E::Shared, SQUARES>;
}
impl<E: Widen<Value: Float>> OnCpu for WideVariance<E> {
    type Lanes = WideVarianceLanes<E::Shared, false>;
}
impl<E: Widen> OnCpu for WideLogSumExp<E> {
    type Lanes = Plain<WideLogSumExp<E::Shared>>;
}
impl<E: Widen<Value: Integer>> OnCpu for IntegerTotal<E> {
    type Lanes = IntegerTotalLanes<E::Shared, E::Value>;
}
impl<E: Widen<Value: Integer>> OnCpu for IntegerProduct<E> {
    type Lanes = Plain<IntegerProduct<E::Shared>>;
}
impl<E: Widen<Value: Integer, Shared: Moments>> OnCpu for IntegerMoments<E>
where
    <E::Shared as Moments>::Lanes: Lanes<Input = E::Value, Fold = IntegerMoments<E::Shared>>,
{
    type Lanes = <E::Shared as Moments>::Lanes;
}
impl<E: Widen<Value: Keyed>> OnCpu for Range<E> {
    type Lanes = RangeLanes<E::Shared, E::Value>;
}
impl<E: Widen> OnCpu for Arg<E> {
    type Lanes = ArgLanes<E::Shared>;
}
impl<E: Widen> OnCpu for Count<E> {
    type Lanes = CountLanes<E::Shared>;
}

/// The lanes for an integer class's moments: squares of more than 64 bits cannot be summed in a vector.
pub trait Moments {
    /// Those lanes.
    type Lanes;
}
impl Moments for X16 {
    type Lanes = SmallMomentLanes;
}
impl Moments for X32 {
    type Lanes = MediumMomentLanes;
}
impl Moments for X64 {
    type Lanes = Plain<IntegerMoments<X64>>;
}
