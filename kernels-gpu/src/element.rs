//! Element classes: how stored bits widen to the values that folds compute with.
//!
//! A class that holds two types reads which from [`Options::input`](crate::options::Options).

use crate::math::f16_to_f32;
use crate::number::Number;
use crate::options::DType;
use crate::simt::{Vector, Word};

/// The most elements in a tile: one vector of bytes.
pub const MAX_TILE: usize = size_of::<Vector>();

/// A way to store numbers.
pub trait Element: 'static {
    /// The stored form.
    type Bits: Word + Into<u64>;
    /// A type that holds every element exactly. Integer values also hold the sum of a tile.
    type Value: Number;
    /// Bytes in one element.
    const SIZE: usize = size_of::<Self::Bits>();
    /// Elements in one vector.
    const PER_VECTOR: usize = size_of::<Vector>() / Self::SIZE;

    /// The value stored in the low [`SIZE`](Self::SIZE) bytes of `bits`.
    fn widen(bits: u64, dtype: DType) -> Self::Value;

    /// The elements of `vector`, followed by zeros.
    #[inline]
    fn unpack(vector: Vector, dtype: DType) -> [Self::Value; MAX_TILE] {
        let mut tile = [Self::Value::ZERO; MAX_TILE];
        for (index, value) in tile[..Self::PER_VECTOR].iter_mut().enumerate() {
            let byte = index * Self::SIZE;
            let mut bits = u64::from(vector[byte / 4] >> (byte % 4 * 8));
            if Self::SIZE == 8 {
                bits |= u64::from(vector[byte / 4 + 1]) << 32;
            }
            *value = Self::widen(bits, dtype);
        }
        tile
    }
}

macro_rules! elements {
    ($($(#[$doc:meta])* $name:ident: $stored:ty => $value:ty, |$bits:ident, $dtype:pat_param| $widen:expr;)*) => {$(
        $(#[$doc])*
        pub struct $name;

        impl Element for $name {
            type Bits = $stored;
            type Value = $value;

            #[inline(always)]
            fn widen(bits: u64, $dtype: DType) -> $value {
                let $bits = bits as $stored;
                $widen
            }
        }
    )*};
}

elements! {
    /// `u8` and `bool`.
    U8: u8 => i32, |bits, _| bits.into();
    /// `i8`.
    I8: u8 => i32, |bits, _| (bits as i8).into();
    /// `u16` and `i16`.
    X16: u16 => i32, |bits, dtype| if dtype == DType::I16 { (bits as i16).into() } else { bits.into() };
    /// `u32` and `i32`.
    X32: u32 => i64, |bits, dtype| if dtype == DType::I32 { (bits as i32).into() } else { bits.into() };
    /// `u64` and `i64`.
    X64: u64 => i128, |bits, dtype| if dtype == DType::I64 { (bits as i64).into() } else { bits.into() };
    /// Both 8-bit floats.
    F8: u8 => f32, |bits, dtype| widen_f8(bits, dtype == DType::F8E4M3);
    /// `f16`.
    F16: u16 => f32, |bits, _| f16_to_f32(bits);
    /// `bf16`.
    BF16: u16 => f32, |bits, _| f32::from_bits(u32::from(bits) << 16);
    /// `f32`.
    F32: u32 => f32, |bits, _| f32::from_bits(bits);
    /// `f64`.
    F64: u64 => f64, |bits, _| f64::from_bits(bits);
}

/// E5M2 is the top byte of an f16. E4M3 is one too, once its exponent field is a bit wider and
/// rebiased by 2^8; its only non-finite value, NaN, has every magnitude bit set.
#[inline(always)]
fn widen_f8(bits: u8, is_e4m3: bool) -> f32 {
    let (shift, mask, scale, nan) =
        if is_e4m3 { (7, 0xbfff, 256.0, 480.0) } else { (8, 0xffff, 1.0, -1.0) };
    let value = f16_to_f32((i32::from(bits as i8) << shift) as u16 & mask) * scale;
    if value.abs() == nan { f32::NAN } else { value }
}
