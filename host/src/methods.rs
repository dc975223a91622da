//! A method for each op on `ndarray`'s arrays and on slices, with typed results.

use ndarray::{ArrayD, ArrayRef, ArrayView, Axis, Dimension, Ix1};

use crate::{Element, F8E4M3, F8E5M2, IntoAxes, Op, Reduction, Result, bf16, f16};

/// The element types of the results of reducing this type, as [`Reduction::result_dtype`] has them.
pub trait ResultTypes: Element {
    /// Of sum, prod, l1 and sumsq.
    type Total: Element;
    /// Of mean, var, std, l2, logsum, logsumexp, median and quantile.
    type Float: Element;
    /// Of min and max.
    type Extreme: Element;
    /// Of absmax.
    type Magnitude: Element;
}

macro_rules! result_types {
    ($($type:ty => $total:ty, $float:ty, $extreme:ty, $magnitude:ty;)*) => {$(
        impl ResultTypes for $type {
            type Total = $total;
            type Float = $float;
            type Extreme = $extreme;
            type Magnitude = $magnitude;
        }
    )*};
}

result_types! {
    bool => i64, f64, bool, bool;
    u8 => u64, f64, u8, u8;
    u16 => u64, f64, u16, u16;
    u32 => u64, f64, u32, u32;
    u64 => u64, f64, u64, u64;
    i8 => i64, f64, i8, u8;
    i16 => i64, f64, i16, u16;
    i32 => i64, f64, i32, u32;
    i64 => i64, f64, i64, u64;
    F8E4M3 => f32, f32, f32, f32;
    F8E5M2 => f32, f32, f32, f32;
    f16 => f16, f16, f16, f16;
    bf16 => bf16, bf16, bf16, bf16;
    f32 => f32, f32, f32, f32;
    f64 => f64, f64, f64, f64;
}

/// What [`Reduce::stats`] gives: each field is an `f64`, or an array of them. The first six leave
/// out the elements that are not finite.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stats<V> {
    /// The least element.
    pub min: V,
    /// The greatest element.
    pub max: V,
    /// The greatest magnitude.
    pub absmax: V,
    /// The mean.
    pub mean: V,
    /// The standard deviation.
    pub std: V,
    /// The Euclidean norm.
    pub l2: V,
    /// How many elements are NaN.
    pub nan: V,
    /// How many are infinite.
    pub inf: V,
    /// How many are zero.
    pub zero: V,
}

/// Methods whose result has one value of type `$element` for each output.
macro_rules! methods {
    ($($(#[$doc:meta])* $name:ident($($option:ident: $type:ty)?): $op:ident -> $element:ty;)*) => {$(
        $(#[$doc])*
        fn $name<A: IntoAxes>(&self, axes: A $(, $option: $type)?) -> Result<A::Output<$element, D>> {
            let reduction = Reduction::new(Op::$op).over(axes)$(.$option($option))?;
            to_array(self, &reduction).map(A::output::<_, D>)
        }
    )*};
}

type Pair<V> = (V, V);

/// Reductions of an array, view or slice of `T` with dimension `D`, on [`Device::auto`](crate::Device::auto).
///
/// Each method takes [the axes](IntoAxes), and has the name of its op. Some end in `_over`, since
/// `ndarray`, [`Ord`] and other crates have methods of the bare names. For other options or another device, use a
/// [`Reduction`].
///
/// ```
/// use warpfold::prelude::*;
/// use warpfold::ndarray::{Axis, array};
///
/// let x = array![[3.0_f32, 5.0], [4.0, 12.0]];
/// assert_eq!(x.l2(Axis(0))?, array![5.0, 13.0]);
/// assert_eq!(x.sum_over(..)?, 24.0);
/// assert_eq!([200_u8, 100].mean_over(..)?, 150.0);
/// # Ok::<(), warpfold::Error>(())
/// ```
pub trait Reduce<T: ResultTypes, D: Dimension>: sealed::Viewed<T, D> {
    methods! {
        /// The sum.
        sum_over(): Sum -> T::Total;
        /// The arithmetic mean.
        mean_over(): Mean -> T::Float;
        /// The product.
        prod(): Prod -> T::Total;
        /// The least element. Of no elements, it is an error.
        min_over(): Min -> T::Extreme;
        /// The greatest element. Of no elements, it is an error.
        max_over(): Max -> T::Extreme;
        /// The greatest magnitude.
        absmax(): AbsMax -> T::Magnitude;
        /// The index of the first least element, in C order over the reduced axes.
        argmin(): ArgMin -> i64;
        /// The index of the first greatest element, in C order over the reduced axes.
        argmax(): ArgMax -> i64;
        /// The sum of magnitudes.
        l1(): L1 -> T::Total;
        /// The Euclidean norm.
        l2(): L2 -> T::Float;
        /// The sum of squares.
        sumsq(): SumSq -> T::Total;
        /// The natural logarithm of the sum.
        logsum(): LogSum -> T::Float;
        /// The natural logarithm of the sum of exponentials.
        logsumexp(): LogSumExp -> T::Float;
        /// The variance, which divides by the count less `ddof`.
        var_over(ddof: f64): Var -> T::Float;
        /// The standard deviation, which divides by the count less `ddof`.
        std_over(ddof: f64): Std -> T::Float;
        /// The middle element, or the mean of the two middle ones.
        median_over(): Median -> T::Float;
        /// Whether some element is nonzero.
        any(): Any -> bool;
        /// Whether every element is nonzero.
        all(): All -> bool;
        /// How many elements are nonzero.
        count_nonzero(): CountNonzero -> i64;
    }

    /// The value that a share `q` of the elements lie below, by linear interpolation.
    fn quantile_over<A: IntoAxes>(&self, axes: A, q: f64) -> Result<A::Output<T::Float, D>> {
        to_array(self, &Reduction::quantile(q).over(axes)).map(A::output::<_, D>)
    }

    /// The least and the greatest element, from one read of the input.
    fn minmax<A: IntoAxes>(&self, axes: A) -> Result<Pair<A::Output<T::Extreme, D>>> {
        let fields = to_fields(self, &Reduction::new(Op::MinMax).over(axes))?;
        Ok(fields.map(A::output::<_, D>).into())
    }

    /// The mean and the variance, from one read of the input.
    fn meanvar<A: IntoAxes>(&self, axes: A, ddof: f64) -> Result<Pair<A::Output<T::Float, D>>> {
        let fields = to_fields(self, &Reduction::new(Op::MeanVar).over(axes).ddof(ddof))?;
        Ok(fields.map(A::output::<_, D>).into())
    }

    /// Nine statistics, from one read of the input.
    fn stats<A: IntoAxes>(&self, axes: A, ddof: f64) -> Result<Stats<A::Output<f64, D>>> {
        let fields = to_fields(self, &Reduction::new(Op::Stats).over(axes).ddof(ddof))?;
        let [min, max, absmax, mean, std, l2, nan, inf, zero] = fields.map(A::output::<_, D>);
        Ok(Stats { min, max, absmax, mean, std, l2, nan, inf, zero })
    }
}

impl<T: ResultTypes, D: Dimension> Reduce<T, D> for ArrayRef<T, D> {}
impl<T: ResultTypes> Reduce<T, Ix1> for [T] {}

mod sealed {
    use super::*;

    pub trait Viewed<T, D> {
        fn viewed(&self) -> ArrayView<'_, T, D>;
    }

    impl<T, D: Dimension> Viewed<T, D> for ArrayRef<T, D> {
        fn viewed(&self) -> ArrayView<'_, T, D> {
            self.view()
        }
    }

    impl<T> Viewed<T, Ix1> for [T] {
        fn viewed(&self) -> ArrayView<'_, T, Ix1> {
            self.into()
        }
    }
}

fn to_array<T: Element, D: Dimension, U: Element>(
    input: &(impl sealed::Viewed<T, D> + ?Sized),
    reduction: &Reduction,
) -> Result<ArrayD<U>> {
    crate::reduce(input.viewed(), reduction)?.to_array()
}

/// An array for each field of a fused op.
fn to_fields<T: Element, D: Dimension, U: Element, const FIELDS: usize>(
    input: &(impl sealed::Viewed<T, D> + ?Sized),
    reduction: &Reduction,
) -> Result<[ArrayD<U>; FIELDS]> {
    let all = to_array::<T, D, U>(input, reduction)?;
    Ok(std::array::from_fn(|field| all.index_axis(Axis(all.ndim() - 1), field).to_owned()))
}
