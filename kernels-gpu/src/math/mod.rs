//! Arithmetic that `core` lacks: one instruction each on a GPU, and software elsewhere.

mod double;
pub mod rounding;
#[cfg(not(target_arch = "nvptx64"))]
mod soft;

pub use double::Double;
#[cfg(not(target_arch = "nvptx64"))]
pub use soft::*;

#[cfg(target_arch = "nvptx64")]
pub use crate::ptx::arithmetic::*;

/// `2^exponent`, for an exponent from -1022 to 1023. -1023 gives 0.
#[inline(always)]
pub const fn pow2(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// The quotient and remainder of a number under 2^24 by a constant. LLVM would narrow the division, and
/// take four times the instructions.
#[inline(always)]
pub fn divide_by(value: u32, divisor: u32) -> (u32, u32) {
    let quotient = mul_high(value, u32::MAX / divisor + 1);
    (quotient, value - quotient * divisor)
}

/// `magnitude << shift`, or its opposite, in one multiplication. The magnitude is under 2^31, and the
/// shift under 31.
#[inline(always)]
pub fn signed_shift(magnitude: u32, shift: u32, is_negative: bool) -> i64 {
    let weight = opaque(((-i32::from(is_negative) | 1) << shift) as u32);
    i64::from(opaque(magnitude) as i32) * i64::from(weight as i32)
}

/// The exponent field of `value`: 0 for zeros and subnormals, 2047 for infinities and NaN.
#[inline(always)]
pub fn exponent_field(value: f64) -> i32 {
    (value.to_bits() >> 52) as i32 & 0x7ff
}

/// Splits a normal number into a mantissa of magnitude 1 to 2 and an exponent. Anything else comes
/// back as it is, with exponent 0.
#[inline(always)]
pub fn split_normal(value: f64) -> (f64, i32) {
    let field = exponent_field(value);
    let exponent = if field == 0 || field == 0x7ff { 0 } else { field - 1023 };
    (f64::from_bits(value.to_bits().wrapping_sub((exponent as u64) << 52)), exponent)
}

/// As [`split_normal`], for subnormals too.
#[inline(always)]
pub fn split(value: f64) -> (f64, i32) {
    let boost = if exponent_field(value) == 0 { 64 } else { 0 };
    let (mantissa, exponent) = split_normal(value * pow2(boost));
    (mantissa, exponent - boost)
}

/// What `LN_2` lacks of ln 2.
pub const LN_2_REST: f64 = 2.319_046_813_846_299_6e-17;

/// `ln(value * 2^exponent)`, with no overflow and no cancellation between the two parts.
#[inline]
pub fn ln_scaled(value: f64, exponent: f64) -> f64 {
    use core::f64::consts::{LN_2, SQRT_2};
    let (mantissa, own) = split(value);
    let (mantissa, own) =
        if mantissa > SQRT_2 { (mantissa * 0.5, own + 1) } else { (mantissa, own) };
    let exponent = exponent + f64::from(own);
    fma(exponent, LN_2, fma(exponent, LN_2_REST, libm::log(mantissa)))
}

/// The natural logarithm, within 2 ulp.
#[inline]
pub fn ln(value: f64) -> f64 {
    ln_scaled(value, 0.0)
}

/// [`ln_scaled`] of a positive normal `value`, to 2^-28 of the result: enough for an `f32`.
#[inline(always)]
pub fn ln_narrow(value: f64, exponent: f64) -> f64 {
    use core::f64::consts::{FRAC_1_SQRT_2, LN_2};
    let high_word = |value: f64| (value.to_bits() >> 32) as i32;
    let own = (high_word(value) - high_word(FRAC_1_SQRT_2)) >> 20;
    let mantissa = f64::from_bits(value.to_bits().wrapping_sub((own as u64) << 52));
    // ln m = 2 atanh s, and s is under 0.172.
    let guess = rough_reciprocal(mantissa + 1.0);
    let s = (mantissa - 1.0) * guess;
    let s = fma(s, fma(-(mantissa + 1.0), guess, 1.0), s);
    let series = [2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0]
        .iter()
        .fold(2.0 / 9.0, |sum, &coefficient| fma(sum, s * s, coefficient));
    fma(exponent + f64::from(own), LN_2, s * series)
}

/// Defines a minimum or maximum in which NaN wins and -0 is below +0.
macro_rules! extremum {
    ($name:ident, $type:ty, $beats:tt, $tie:tt) => {
        /// The extreme of two values. NaN wins, and -0 is below +0.
        #[inline(always)]
        pub fn $name(a: $type, b: $type) -> $type {
            let winner = if a $beats b || a.is_nan() { a } else { b };
            if a == b { <$type>::from_bits(a.to_bits() $tie b.to_bits()) } else { winner }
        }
    };
}
extremum!(min_f64, f64, <, |);
extremum!(max_f64, f64, >, &);
#[cfg(not(target_arch = "nvptx64"))]
extremum!(min_f32, f32, <, |);
#[cfg(not(target_arch = "nvptx64"))]
extremum!(max_f32, f32, >, &);
