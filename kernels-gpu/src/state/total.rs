//! What the folds that add have in common.

use core::ops::{Add, Mul};

use bytemuck::{Pod, Zeroable};

use crate::dtype::DType;
use crate::element::Element;
use crate::fold::{Count, Fold, Kernels, Positions, Value};
use crate::number::Number;
use crate::options::{Flag, Options};

/// A widened float.
pub trait Float: Number + From<f32> + Add<Output = Self> + Mul<Output = Self> {
    /// The exponent field of infinities and NaN.
    const INFINITE_FIELD: u32;
    /// Bits in a mantissa, the leading one included.
    const MANTISSA_BITS: u32;
    /// One.
    const ONE: Self;

    /// `value`, which this type holds exactly.
    fn from_f64(value: f64) -> Self;
    /// Its mantissa as a whole number, and its exponent field.
    fn mantissa_and_field(self) -> (u64, u32);
    /// Whether its sign bit is set.
    fn has_minus(self) -> bool;
}

macro_rules! floats {
    ($($type:ident: $bits:ty),*) => {$(
        impl Float for $type {
            const INFINITE_FIELD: u32 = 2 * $type::MAX_EXP as u32 - 1;
            const MANTISSA_BITS: u32 = $type::MANTISSA_DIGITS;
            const ONE: Self = 1.0;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as $type
            }
            #[inline(always)]
            fn mantissa_and_field(self) -> (u64, u32) {
                let (bits, point) = (self.abs().to_bits(), $type::MANTISSA_DIGITS - 1);
                let field = (bits >> point) as u32;
                ((bits - (<$bits>::from(field.max(1) - 1) << point)).into(), field)
            }
            #[inline(always)]
            fn has_minus(self) -> bool {
                self.is_sign_negative()
            }
        }
    )*};
}
floats!(f32: u32, f64: u64);

/// The kernels of a fold that works to `f64` accuracy, which is seldom asked of 8 and 16 bits.
pub(super) const fn wide_kernels<E: Element>() -> Kernels {
    match E::SIZE {
        8 => Kernels::All,
        4 => Kernels::Large,
        _ => Kernels::General,
    }
}

/// What a total adds, and what becomes of it. At most one `as_` flag is on.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct TotalParams {
    /// Adds the elements' magnitudes.
    pub of_magnitudes: Flag,
    /// Divides a sum by the count.
    pub as_mean: Flag,
    /// Takes the logarithm of a sum.
    pub as_logarithm: Flag,
    /// Takes the root of a sum of squares.
    pub as_root: Flag,
}

impl TotalParams {
    /// The total as it is.
    pub const PLAIN: Self = Self {
        of_magnitudes: Flag::OFF,
        as_mean: Flag::OFF,
        as_logarithm: Flag::OFF,
        as_root: Flag::OFF,
    };
    /// The total over the count.
    pub const MEAN: Self = Self { as_mean: Flag::ON, ..Self::PLAIN };

    /// Whether the result is the total itself.
    #[inline(always)]
    pub fn keeps_total(self) -> bool {
        !(self.as_mean.is_on() | self.as_logarithm.is_on() | self.as_root.is_on())
    }

    /// The result for a `total` of so many `elements` that is zero, an infinity or NaN.
    #[inline(always)]
    pub(super) fn of_zero_or_non_finite(self, total: f64, elements: u64) -> f64 {
        match self.as_logarithm.is_on() {
            true if total == 0.0 => f64::NEG_INFINITY,
            true if total < 0.0 => f64::NAN,
            false if self.as_mean.is_on() && elements == 0 => f64::NAN,
            _ => total,
        }
    }
}

/// A fold that sums its elements.
pub trait Mean: Fold<Params = TotalParams> {
    /// [`absorb`](Fold::absorb), beside another fold that converts each element to `f64` anyway.
    #[inline(always)]
    fn absorb_beside(
        state: &mut Self::State,
        batch: &mut [Value<Self>],
        positions: Positions,
        options: &Options<TotalParams>,
    ) {
        Self::absorb(state, batch, positions, options);
    }

    /// The mean as an `f64`, at least as accurate as in the input's own type; `None` if in doubt.
    /// `options` asks for a mean.
    #[inline]
    fn precise_mean(
        state: &Self::State,
        count: Count,
        options: &Options<TotalParams>,
    ) -> Option<f64> {
        Self::finish(state, 0, count, &Options { result: DType::F64, ..*options })
            .map(f64::from_bits)
    }
}
