//! The few operations that folds need from every widened value.

use bytemuck::Pod;

use crate::dtype::DType;
use crate::math::{self, rounding};

/// A widened element.
pub trait Number: Pod + PartialOrd + Send + Sync {
    /// Zero.
    const ZERO: Self;
    /// A value that no element is below.
    const LOWEST: Self;
    /// A value that no element is above.
    const HIGHEST: Self;
    /// NaN, for the types that have one.
    const NAN: Option<Self>;

    /// Whether this is NaN.
    fn is_nan(self) -> bool;
    /// The smaller value. NaN wins, and -0 is below +0.
    fn least(self, other: Self) -> Self;
    /// The larger value. NaN wins, and +0 is above -0.
    fn greatest(self, other: Self) -> Self;
    /// The magnitude if `condition`, with no branch.
    fn abs_if(self, condition: bool) -> Self;
    /// If `condition`, the image under a map that reverses the order; with no branch.
    fn mirrored_if(self, condition: bool) -> Self;
    /// The nearest `f64`.
    fn to_f64(self) -> f64;
    /// The bits of this value in `dtype`, which is of the same kind: integer or float.
    fn encode(self, dtype: DType) -> u64;
}

/// A number above zero that is in the order of `value`, with -0 below +0 and NaN above all. It is
/// under 2^33, unless `V` is `f64`. The value is not of a 64-bit integer.
#[inline(always)]
pub(crate) fn key<V: Number>(value: V) -> u64 {
    match (V::NAN.is_some(), size_of::<V>()) {
        (false, _) => value.encode(DType::I64).wrapping_add(1 << 32),
        (true, 4) => {
            let bits = if value.is_nan() { i32::MAX } else { bytemuck::cast(value) };
            ((bits ^ (bits >> 31 | i32::MIN)) as u32).into()
        }
        (true, _) => {
            let bits = if value.is_nan() { i64::MAX } else { bytemuck::cast(value) };
            (bits ^ (bits >> 63 | i64::MIN)) as u64
        }
    }
}

/// The value whose [`key`] this is.
#[inline(always)]
pub(crate) fn of_key<V: Number>(key: u64) -> V {
    let (short, long) = (key as i32, key as i64);
    match (V::NAN.is_some(), size_of::<V>()) {
        (false, 4) => bytemuck::cast(short),
        (false, _) => bytemuck::cast(long - (1 << 32)),
        (true, 4) => bytemuck::cast(short ^ (!short >> 31 | i32::MIN)),
        (true, _) => bytemuck::cast(long ^ (!long >> 63 | i64::MIN)),
    }
}

macro_rules! integers {
    ($($type:ty: $to_f64:expr;)*) => {$(
        impl Number for $type {
            const ZERO: Self = 0;
            const LOWEST: Self = Self::MIN;
            const HIGHEST: Self = Self::MAX;
            const NAN: Option<Self> = None;

            #[inline(always)]
            fn is_nan(self) -> bool {
                false
            }
            #[inline(always)]
            fn least(self, other: Self) -> Self {
                self.min(other)
            }
            #[inline(always)]
            fn greatest(self, other: Self) -> Self {
                self.max(other)
            }
            #[inline(always)]
            fn abs_if(self, condition: bool) -> Self {
                if condition { self.wrapping_abs() } else { self }
            }
            #[inline(always)]
            fn mirrored_if(self, condition: bool) -> Self {
                self ^ -Self::from(condition)
            }
            #[inline(always)]
            fn to_f64(self) -> f64 {
                $to_f64(self)
            }
            #[inline(always)]
            fn encode(self, _: DType) -> u64 {
                self as u64
            }
        }
    )*};
}

integers! {
    i32: f64::from;
    i64: |value| value as f64;
    // Elements fit in 64 bits, and the GPU has no 128-bit conversion.
    i128: |value| if value < 0 { value as i64 as f64 } else { value as u64 as f64 };
}

macro_rules! floats {
    ($($type:ty: $bits:ty, $least:path, $greatest:path, $times:path, $encode:path;)*) => {$(
        impl Number for $type {
            const ZERO: Self = 0.0;
            const LOWEST: Self = Self::NEG_INFINITY;
            const HIGHEST: Self = Self::INFINITY;
            const NAN: Option<Self> = Some(<$type>::NAN);

            #[inline(always)]
            fn is_nan(self) -> bool {
                <$type>::is_nan(self)
            }
            #[inline(always)]
            fn least(self, other: Self) -> Self {
                $least(self, other)
            }
            #[inline(always)]
            fn greatest(self, other: Self) -> Self {
                $greatest(self, other)
            }
            #[inline(always)]
            fn abs_if(self, condition: bool) -> Self {
                Self::from_bits(self.to_bits() & !(<$bits>::from(condition) << (<$bits>::BITS - 1)))
            }
            #[inline(always)]
            fn mirrored_if(self, condition: bool) -> Self {
                $times(self, if condition { -1.0 } else { 1.0 })
            }
            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.into()
            }
            #[inline(always)]
            fn encode(self, dtype: DType) -> u64 {
                $encode(self, dtype)
            }
        }
    )*};
}

floats! {
    f32: u32, math::min_f32, math::max_f32, math::mul_f32, rounding::encode_f32;
    f64: u64, math::min_f64, math::max_f64, core::ops::Mul::mul, rounding::encode;
}
