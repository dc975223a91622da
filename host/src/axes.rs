//! The ways to name axes, and the rank of the result that each gives.

use std::ops::RangeFull;

use ndarray::{Array, ArrayD, Axis, Dimension};

use crate::Reduction;

/// One axis: an [`Axis`], a `usize`, or a signed number, which counts from the end if negative.
pub trait AxisIndex: sealed::Index {}

/// The axes to reduce. Their type decides the type of the result.
///
/// | axes | result |
/// |---|---|
/// | `..`, for all of them | a scalar |
/// | one [`AxisIndex`] | an array of one dimension less |
/// | an array of 1 to 6 of them | an array of that many dimensions less |
/// | a slice or `Vec` of them | an [`ArrayD`] |
pub trait IntoAxes: sealed::List {
    /// The result, with elements of type `T`, for an input of dimension `D`.
    type Output<T, D: Dimension>;

    #[doc(hidden)]
    fn output<T, D: Dimension>(result: ArrayD<T>) -> Self::Output<T, D>;
}

mod sealed {
    pub trait Index: Copy {
        fn signed(self) -> isize;
    }

    pub trait List {
        /// `None` stands for all axes.
        fn list(self) -> Option<Vec<isize>>;
    }
}

impl Reduction {
    /// As [`axes`](Self::axes), for axes in any of the forms of [`IntoAxes`].
    ///
    /// ```
    /// use warpfold::ndarray::Axis;
    /// use warpfold::{Op, Reduction};
    ///
    /// let sum = || Reduction::new(Op::Sum);
    /// assert_eq!(sum().over(Axis(1)), sum().axes([1]));
    /// assert_eq!(sum().over(vec![0_usize, 2]), sum().axes([0, 2]));
    /// ```
    pub fn over(self, axes: impl IntoAxes) -> Self {
        Self { axes: axes.list(), ..self }
    }
}

macro_rules! indices {
    ($($type:ty: $signed:expr;)*) => {$(
        impl AxisIndex for $type {}

        impl sealed::Index for $type {
            fn signed(self) -> isize {
                $signed(self)
            }
        }
    )*};
}

indices! {
    isize: |axis| axis;
    // The type of a bare literal.
    i32: |axis| axis as isize;
    // A huge one must stay out of range, and not wrap around to the last axis.
    usize: |axis| isize::try_from(axis).unwrap_or(isize::MAX);
    Axis: |axis: Axis| axis.index().signed();
}

const RANK: &str = "a result has the input's axes, less those that are reduced";

impl sealed::List for RangeFull {
    fn list(self) -> Option<Vec<isize>> {
        None
    }
}

impl IntoAxes for RangeFull {
    type Output<T, D: Dimension> = T;

    fn output<T, D: Dimension>(result: ArrayD<T>) -> T {
        result.into_dimensionality().expect(RANK).into_scalar()
    }
}

/// `$list` views the axes as a slice, and the result has dimension `$dimension`.
macro_rules! lists {
    ($($type:ty, $list:expr => $dimension:ty;)*) => {$(
        impl<A: AxisIndex> sealed::List for $type {
            fn list(self) -> Option<Vec<isize>> {
                let axes: &[A] = $list(&self);
                Some(axes.iter().map(|axis| axis.signed()).collect())
            }
        }

        impl<A: AxisIndex> IntoAxes for $type {
            type Output<T, D: Dimension> = Array<T, $dimension>;

            fn output<T, D: Dimension>(result: ArrayD<T>) -> Self::Output<T, D> {
                result.into_dimensionality().expect(RANK)
            }
        }
    )*};
}

type Less<D> = <D as Dimension>::Smaller;
type Less3<D> = Less<Less<Less<D>>>;

lists! {
    A, std::slice::from_ref => Less<D>;
    [A; 1], AsRef::as_ref => Less<D>;
    [A; 2], AsRef::as_ref => Less<Less<D>>;
    [A; 3], AsRef::as_ref => Less3<D>;
    [A; 4], AsRef::as_ref => Less<Less3<D>>;
    [A; 5], AsRef::as_ref => Less<Less<Less3<D>>>;
    [A; 6], AsRef::as_ref => Less3<Less3<D>>;
    &[A], AsRef::as_ref => ndarray::IxDyn;
    Vec<A>, AsRef::as_ref => ndarray::IxDyn;
    &Vec<A>, AsRef::as_ref => ndarray::IxDyn;
}
