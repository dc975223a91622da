//! Rounding an `f64` to a result type, once.

use super::{exponent_field, f32_to_f16, f64_to_f16};
use crate::dtype::DType;

/// `value` rounded to the precision of `dtype` (`f16`, `bf16`, or else `f32`), to nearest even.
/// Subnormals are honoured; a result beyond the type's range stays finite until it is encoded.
#[inline(always)]
pub fn nearest(value: f64, dtype: DType) -> f64 {
    let (precision, min_exponent) = match dtype {
        DType::F16 => (11, -14),
        DType::BF16 => (8, -126),
        _ => (24, -126),
    };
    // Adding a number whose ulp is the target's makes the processor do the rounding.
    let field = exponent_field(value).clamp(1023 + min_exponent, 1900) + 53 - precision;
    let shifter = f64::from_bits((field as u64) << 52 | 1 << 51);
    ((value + shifter) - shifter).copysign(value)
}

/// The bits of `value` rounded to the float type `dtype`. Every NaN becomes the positive quiet one.
#[inline(always)]
pub fn encode(value: f64, dtype: DType) -> u64 {
    let or_nan = |bits: u64, nan: u64| if value.is_nan() { nan } else { bits };
    if dtype == DType::F32 {
        or_nan((value as f32).to_bits().into(), 0x7fc0_0000)
    } else if dtype == DType::F64 {
        or_nan(value.to_bits(), 0x7ff8 << 48)
    } else if dtype == DType::F16 {
        or_nan(f64_to_f16(value).into(), 0x7e00)
    } else {
        or_nan(((nearest(value, DType::BF16) as f32).to_bits() >> 16).into(), 0x7fc0)
    }
}

/// As [`encode`], in fewer instructions, for an `f32`.
#[inline(always)]
pub fn encode_f32(value: f32, dtype: DType) -> u64 {
    let or_nan = |bits: u32, nan: u32| u64::from(if value.is_nan() { nan } else { bits });
    if dtype == DType::F16 {
        or_nan(f32_to_f16(value).into(), 0x7e00)
    } else if dtype == DType::BF16 {
        let bits = value.to_bits();
        or_nan(bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16, 0x7fc0)
    } else {
        encode(value.into(), dtype)
    }
}
