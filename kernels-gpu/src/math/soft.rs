//! The GPU's arithmetic instructions in software, for the emulator and the CPU.

// Only here: `std` lowers to the processor's own fma and square root where `libm` cannot.
extern crate std;

use half::f16;

use super::Double;

/// `a + b`, rounded towards -inf. The sum of finite operands must not overflow.
#[inline(always)]
pub fn add_down(a: f64, b: f64) -> f64 {
    -add_up(-a, -b)
}

/// `a + b`, rounded towards +inf. The sum of finite operands must not overflow.
#[inline(always)]
pub fn add_up(a: f64, b: f64) -> f64 {
    let sum = Double::sum(a, b);
    // An inexact sum is finite and not zero, so its successor is one step of its bits away.
    let step = if sum.high < 0.0 { -1 } else { 1 };
    f64::from_bits(sum.high.to_bits().wrapping_add_signed(if sum.low > 0.0 { step } else { 0 }))
}

/// `a * b + c`, rounded towards -inf. The product must be exact.
#[inline(always)]
pub fn fma_down(a: f64, b: f64, c: f64) -> f64 {
    add_down(a * b, c)
}

/// `a * b + c`, rounded towards +inf. The product must be exact.
#[inline(always)]
pub fn fma_up(a: f64, b: f64, c: f64) -> f64 {
    add_up(a * b, c)
}

/// `a * b + c`, rounded once.
#[inline(always)]
pub fn fma(a: f64, b: f64, c: f64) -> f64 {
    a.mul_add(b, c)
}

/// `a * b + c`, rounded once.
#[inline(always)]
pub fn fma_f32(a: f32, b: f32, c: f32) -> f32 {
    a.mul_add(b, c)
}

/// The square root, rounded once.
#[inline(always)]
pub fn sqrt(value: f64) -> f64 {
    value.sqrt()
}

/// `2^value`, within 2 ulp. Subnormal results may be flushed to zero.
#[inline(always)]
pub fn exp2_f32(value: f32) -> f32 {
    value.exp2()
}

/// The value of an `f16`.
#[inline(always)]
pub fn f16_to_f32(bits: u16) -> f32 {
    f16::from_bits(bits).to_f32_const()
}

/// The nearest `f16`.
#[inline(always)]
pub fn f32_to_f16(value: f32) -> u16 {
    f16::from_f32(value).to_bits()
}

/// The high half of `a * b`.
#[inline(always)]
pub fn mul_high(a: u32, b: u32) -> u32 {
    a.carrying_mul(b, 0).1
}

/// `value`. On a GPU, the compiler neither reasons through this nor moves it out of a loop.
#[inline(always)]
pub fn opaque(value: u32) -> u32 {
    value
}

/// Marks a branch that should stay a branch, not become work that every thread does.
#[inline(always)]
pub fn rarely() {}
