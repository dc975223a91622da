//! Element classes: how stored bits widen to the values that folds compute with.
//!
//! A class that holds two types reads which from [`Options::input`](crate::options::Options).

use bytemuck::{Pod, Zeroable};

use crate::dtype::DType;
use crate::math::{abs_halves, equal_halves, f16_to_f32, fma_halves, neg_halves, opaque, permute};
use crate::number::Number;
use crate::simt::{Vector, Word};

/// The most elements in a batch: one vector of bytes.
pub const MAX_BATCH: usize = size_of::<Vector>();

/// A way to store numbers.
pub trait Element: 'static {
    /// The stored form.
    type Bits: Word + Into<u64>;
    /// A type that holds every element exactly. Integer values also hold the sum of a batch.
    type Value: Number;
    /// Bytes in one element.
    const SIZE: usize = size_of::<Self::Bits>();
    /// Elements in one vector.
    const PER_VECTOR: usize = size_of::<Vector>() / Self::SIZE;

    /// The types in the class.
    const DTYPES: &'static [DType];
    /// The type of a result that keeps the input's type, or for an integer one of its size.
    const OWN_RESULT: DType = DType::F32;

    /// The value stored in the low [`SIZE`](Self::SIZE) bytes of `bits`.
    fn widen(bits: u64, dtype: DType) -> Self::Value;

    /// The values of elements that were loaded one by one.
    #[inline(always)]
    fn widen_each<const N: usize>(stored: [Self::Bits; N], dtype: DType) -> [Self::Value; N] {
        stored.map(|bits| Self::widen(bits.into(), dtype))
    }

    /// The elements of `vector`, followed by zeros.
    #[inline]
    fn unpack(vector: Vector, dtype: DType) -> [Self::Value; MAX_BATCH] {
        let mut batch = [Self::Value::ZERO; MAX_BATCH];
        for (index, value) in batch[..Self::PER_VECTOR].iter_mut().enumerate() {
            let byte = index * Self::SIZE;
            let mut bits = u64::from(vector[byte / 4] >> (byte % 4 * 8));
            if Self::SIZE == 8 {
                bits |= u64::from(vector[byte / 4 + 1]) << 32;
            }
            *value = Self::widen(bits, dtype);
        }
        batch
    }
}

/// The bits of an `i8`, which a load widens for nothing.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct SignedByte(u8);

impl Word for SignedByte {
    const IS_SIGNED: bool = true;
}

impl From<SignedByte> for u64 {
    #[inline(always)]
    fn from(byte: SignedByte) -> Self {
        byte.0.into()
    }
}

macro_rules! elements {
    ($($(#[$doc:meta])* $name:ident [$($member:ident)*]: $stored:ty => $value:ty => $result:ident, |$bits:ident, $dtype:pat_param| $widen:expr;)*) => {$(
        $(#[$doc])*
        pub struct $name;

        impl Element for $name {
            type Bits = $stored;
            type Value = $value;
            const DTYPES: &'static [DType] = &[$(DType::$member),*];
            const OWN_RESULT: DType = DType::$result;

            #[inline(always)]
            fn widen($bits: u64, $dtype: DType) -> $value {
                $widen
            }
        }
    )*};
}

elements! {
    /// `u8` and `bool`.
    U8 [U8 Bool]: u8 => i32 => U8, |bits, _| (bits as u8).into();
    /// `i8`.
    I8 [I8]: SignedByte => i32 => I8, |bits, _| (bits as i8).into();
    /// `u16` and `i16`.
    X16 [U16 I16]: u16 => i32 => I16, |bits, dtype| if dtype == DType::I16 { (bits as i16).into() } else { (bits as u16).into() };
    /// `u32` and `i32`.
    X32 [U32 I32]: u32 => i64 => I32, |bits, dtype| if dtype == DType::I32 { (bits as i32).into() } else { (bits as u32).into() };
    /// `u64` and `i64`.
    X64 [U64 I64]: u64 => i128 => I64, |bits, dtype| if dtype == DType::I64 { (bits as i64).into() } else { bits.into() };
    /// `f16`.
    F16 [F16]: u16 => f32 => F16, |bits, _| f16_to_f32(bits as u16);
    /// `bf16`.
    BF16 [BF16]: u16 => f32 => BF16, |bits, _| f32::from_bits(u32::from(bits as u16) << 16);
    /// `f32`.
    F32 [F32]: u32 => f32 => F32, |bits, _| f32::from_bits(bits as u32);
    /// `f64`.
    F64 [F64]: u64 => f64 => F64, |bits, _| f64::from_bits(bits);
}

/// The values of elements of any type, as `f32`, `f64` or `i128`. They must be of a kind and size that this
/// holds, but that `f64` rounds an integer.
#[inline(always)]
pub fn widen_any<V: Number, const N: usize>(stored: [u64; N], dtype: DType) -> [V; N] {
    let (spare, is_signed) = (64 - 8 * dtype.size() as u32, dtype.is_signed_integer());
    let whole = |bits: u64| {
        if is_signed { ((bits << spare) as i64 >> spare).into() } else { i128::from(bits) }
    };
    if V::NAN.is_none() {
        return stored.map(|bits| bytemuck::cast(whole(bits)));
    }
    let is_wide = size_of::<V>() == 8;
    let narrow = match dtype {
        DType::F64 if is_wide => return stored.map(bytemuck::cast),
        _ if is_wide && !dtype.is_float() => {
            return stored.map(|bits| bytemuck::cast(whole(bits).to_f64()));
        }
        DType::F32 => stored.map(|bits| F32::widen(bits, dtype)),
        DType::BF16 => stored.map(|bits| BF16::widen(bits, dtype)),
        DType::F16 => stored.map(|bits| F16::widen(bits, dtype)),
        DType::F8E4M3 | DType::F8E5M2 => F8::widen_each(stored.map(|bits| bits as u8), dtype),
        _ => stored.map(|bits| whole(bits) as i32 as f32),
    };
    narrow
        .map(|value| if is_wide { bytemuck::cast(f64::from(value)) } else { bytemuck::cast(value) })
}

/// Both 8-bit floats. They widen two at a time, by packed `f16` instructions.
pub struct F8;

impl F8 {
    /// The values of two of the eight bytes of `words`.
    ///
    /// E5M2 is the top byte of an f16. E4M3 is one too, once its exponent field is a bit wider and
    /// rebiased by 2^8; its only non-finite value, NaN, has every magnitude bit set.
    #[inline(always)]
    fn widen_pair(words: [u32; 2], bytes: [u32; 2], dtype: DType) -> [f32; 2] {
        let both = |half: u32| half << 16 | half;
        // The last two are the f16s 256 and 1.875, or 1 and a -1 that no magnitude equals.
        let (shifter, mask, scale, nan) = match dtype {
            DType::F8E4M3 => (1 << 7, both(0xbf80), both(0x5c00), both(0x3f80)),
            _ => (1 << 8, both(0xff00), both(0x3c00), both(0xbc00)),
        };
        let with_sign = |byte: u32| (8 | byte) << 4 | byte;
        let extended = permute(words[0], words[1], with_sign(bytes[1]) << 8 | with_sign(bytes[0]));
        // As a shift, it would wait for the same half-rate unit as its neighbours.
        let halves = extended.wrapping_mul(opaque(shifter)) & mask;
        // A match is all ones, which is a NaN. Anything else becomes -0, which changes no sum.
        let halves = fma_halves(halves, scale, neg_halves(equal_halves(abs_halves(halves), nan)));
        [f16_to_f32(halves as u16), f16_to_f32((halves >> 16) as u16)]
    }
}

impl Element for F8 {
    type Bits = u8;
    type Value = f32;
    const DTYPES: &'static [DType] = &[DType::F8E4M3, DType::F8E5M2];

    #[inline(always)]
    fn widen(bits: u64, dtype: DType) -> f32 {
        Self::widen_pair([bits as u32, 0], [0, 0], dtype)[0]
    }

    #[inline(always)]
    fn widen_each<const N: usize>(stored: [u8; N], dtype: DType) -> [f32; N] {
        let mut pair = [0.0; 2];
        core::array::from_fn(|index| {
            if index % 2 == 0 {
                let words = [stored[index].into(), stored[(index + 1).min(N - 1)].into()];
                pair = Self::widen_pair(words, [0, 4], dtype);
            }
            pair[index % 2]
        })
    }

    #[inline(always)]
    fn unpack(vector: Vector, dtype: DType) -> [f32; MAX_BATCH] {
        let mut batch = [0.0; MAX_BATCH];
        for byte in (0..MAX_BATCH).step_by(2) {
            let first = byte as u32 % 4;
            [batch[byte], batch[byte + 1]] =
                Self::widen_pair([vector[byte / 4], 0], [first, first + 1], dtype);
        }
        batch
    }
}

#[test]
fn every_pair_of_8_bit_floats_widens_to_its_definition() {
    let define = |bits: u8, dtype: DType| {
        let (mantissa_bits, bias) = if dtype == DType::F8E4M3 { (3, 7) } else { (2, 15) };
        let (field, mantissa) = ((bits & 0x7f) >> mantissa_bits, bits % (1 << mantissa_bits));
        let magnitude = match (dtype, bits & 0x7f) {
            (DType::F8E5M2, 0x7c) => f64::INFINITY,
            (DType::F8E5M2, 0x7d..) | (_, 0x7f) => f64::NAN,
            _ => {
                let whole = mantissa + (u8::from(field != 0) << mantissa_bits);
                f64::from(whole) * crate::math::pow2(i32::from(field.max(1)) - bias - mantissa_bits)
            }
        };
        (if bits >= 0x80 { -magnitude } else { magnitude }) as f32
    };
    let key = |value: f32| (!value.is_nan()).then_some(value.to_bits());
    for dtype in [DType::F8E4M3, DType::F8E5M2] {
        for [a, b] in (0..=u16::MAX).map(u16::to_le_bytes) {
            let expected = [a, b, b, a].map(|bits| key(define(bits, dtype)));
            let vector = [u32::from_le_bytes([a, b, b, a]); 4];
            assert_eq!(F8::unpack(vector, dtype).map(key)[12..], expected, "{dtype} {a} {b}");
            assert_eq!(F8::widen_each([a, b, b], dtype).map(key), expected[..3], "{dtype} {a} {b}");
            assert_eq!(key(F8::widen(a.into(), dtype)), expected[0], "{dtype} {a}");
        }
    }
}
