//! Keys: unsigned integers in the order of the elements that they stand for.

use core::hint::select_unpredictable;
use core::ops::Shr;

use bytemuck::{Pod, Zeroable};

use crate::dtype::DType;
use crate::simt::{Vector, Word};

/// A register's worth of unsigned integer, for keys and for counts of them. Its arithmetic wraps.
pub trait Unsigned: Word + Ord + Into<u64> + Shr<u32, Output = Self> {
    /// The greatest. As a key it fills empty places, since no element ranks above it.
    const MAX: Self;
    /// How many a vector holds.
    const PER_VECTOR: usize = size_of::<Vector>() / size_of::<Self>();

    /// The low bits of `wide`.
    fn of(wide: u64) -> Self;
    /// The sum.
    fn plus(self, other: Self) -> Self;
    /// The difference.
    fn minus(self, other: Self) -> Self;
    /// The product.
    fn times(self, other: Self) -> Self;
}

macro_rules! unsigned {
    ($($type:ty)*) => {$(
        impl Unsigned for $type {
            const MAX: Self = Self::MAX;

            #[inline(always)]
            fn of(wide: u64) -> Self {
                wide as Self
            }
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }
            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }
            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }
        }
    )*};
}
unsigned!(u32 u64);

/// The stored bits of every type of one width.
pub trait Stored: Word + Into<u64> {
    /// What a GPU holds its key in.
    type Key: Unsigned;
    /// The width.
    const BITS: u32 = 8 * size_of::<Self>() as u32;
}

impl Stored for u8 {
    type Key = u32;
}
impl Stored for u16 {
    type Key = u32;
}
impl Stored for u32 {
    type Key = u32;
}
impl Stored for u64 {
    type Key = u64;
}

/// The map from one type's bits to keys: a line for the bits with the top one clear, and another for the
/// rest. Numbers have the keys from 0 to [`greatest`](Self::greatest), with -0 below +0. NaNs of
/// either sign lie above.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Order {
    /// The key of +0, where the first line starts.
    pub(super) zero: u64,
    /// The second line's slope, 1 or -1.
    slope: u64,
    intercept: u64,
    /// No number has a greater key.
    pub greatest: u64,
}

impl Order {
    /// The order of the values of `dtype`, or of their magnitudes if `absolute`.
    pub fn new(dtype: DType, absolute: bool) -> Self {
        let sign = 1_u64 << (8 * dtype.size() - 1);
        let (all, falling) = (sign | (sign - 1), u64::MAX);
        // The bits of the greatest magnitude that is not NaN.
        let top = match dtype {
            DType::F8E4M3 => 0x7e,
            DType::F8E5M2 => 0x7c,
            DType::F16 => 0x7c00,
            DType::BF16 => 0x7f80,
            DType::F32 => f32::INFINITY.to_bits().into(),
            _ => f64::INFINITY.to_bits(),
        };
        let (zero, slope, intercept, greatest) = match absolute {
            false if dtype.is_float() => (top + 1, falling, sign + top, 2 * top + 1),
            true if dtype.is_float() => (0, 1, sign.wrapping_neg(), top),
            false if dtype.is_signed_integer() => (sign, 1, sign.wrapping_neg(), all),
            true if dtype.is_signed_integer() => (0, falling, all.wrapping_add(1), sign),
            _ => (0, 1, 0, all),
        };
        Self { zero, slope, intercept, greatest }
    }

    /// The key of an element of width `B` with these `bits`.
    #[inline(always)]
    pub fn key<B: Stored, K: Unsigned>(&self, bits: K) -> K {
        let second = bits.times(K::of(self.slope)).plus(K::of(self.intercept));
        let first = bits.plus(K::of(self.zero));
        select_unpredictable(bits >= K::of(1 << (B::BITS - 1)), second, first)
    }

    /// The bits of the number, or the magnitude, that has this `key`.
    #[inline(always)]
    pub(super) fn bits(&self, key: u64) -> u64 {
        let second = key.wrapping_sub(self.intercept).wrapping_mul(self.slope);
        select_unpredictable(key < self.zero, second, key.wrapping_sub(self.zero))
    }
}
