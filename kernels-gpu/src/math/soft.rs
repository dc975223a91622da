//! The GPU's arithmetic instructions in software, for the emulator and the CPU.

// Only here: `std` lowers to the processor's own fma and square root where `libm` cannot.
extern crate std;

use half::f16;

use super::{Double, rounding};
use crate::dtype::DType;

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

/// `a + b`, rounded towards -inf.
#[inline(always)]
pub fn add_down_f32(a: f32, b: f32) -> f32 {
    -add_up_f32(-a, -b)
}

/// `a + b`, rounded towards +inf.
#[inline(always)]
pub fn add_up_f32(a: f32, b: f32) -> f32 {
    fma_up_f32(a, 1.0, b)
}

/// `a * b + c`, rounded towards -inf.
#[inline(always)]
pub fn fma_down_f32(a: f32, b: f32, c: f32) -> f32 {
    -fma_up_f32(-a, b, -c)
}

/// `a * b + c`, rounded towards +inf.
#[inline(always)]
pub fn fma_up_f32(a: f32, b: f32, c: f32) -> f32 {
    let above = fma_up(a.into(), b.into(), c.into());
    let nearest = above as f32;
    if f64::from(nearest) < above { nearest.next_up() } else { nearest }
}

/// `a * b - c`, rounded towards +inf.
#[inline(always)]
pub fn excess_f32(a: f32, b: f32, c: f32) -> f32 {
    fma_up_f32(a, b, -c)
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

/// `a * b`. On a GPU, the compiler cannot turn this into an instruction for a slower unit.
#[inline(always)]
pub fn mul_f32(a: f32, b: f32) -> f32 {
    a * b
}

/// `1 / value`, to 2^-19 of it.
#[inline(always)]
pub fn rough_reciprocal(value: f64) -> f64 {
    f64::from_bits((1.0 / value).to_bits() >> 32 << 32)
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

/// The nearest `f16`. `half` would round twice.
#[inline(always)]
pub fn f64_to_f16(value: f64) -> u16 {
    f32_to_f16(rounding::nearest(value, DType::F16) as f32)
}

/// The four of the eight bytes of `low` and `high` that the digits of `selector` name, lowest first.
/// Adding 8 to a digit takes eight copies of that byte's sign instead.
#[inline(always)]
pub fn permute(low: u32, high: u32, selector: u32) -> u32 {
    let bytes = (u64::from(high) << 32 | u64::from(low)).to_le_bytes();
    u32::from_le_bytes([0, 4, 8, 12].map(|shift| {
        let byte = bytes[(selector >> shift & 7) as usize];
        if selector >> shift & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
    }))
}

/// Applies `lane` to the low `f16` of each word, then to the high one.
#[inline(always)]
fn each_half<const N: usize>(words: [u32; N], lane: impl Fn([f32; N]) -> u16) -> u32 {
    let half = |shift: u32| u32::from(lane(words.map(|word| f16_to_f32((word >> shift) as u16))));
    half(16) << 16 | half(0)
}

/// The magnitudes of two `f16`s.
#[inline(always)]
pub fn abs_halves(a: u32) -> u32 {
    a & 0x7fff_7fff
}

/// The opposites of two `f16`s.
#[inline(always)]
pub fn neg_halves(a: u32) -> u32 {
    a ^ 0x8000_8000
}

/// For each of two `f16`s, all ones if `a == b`, or else zero.
#[inline(always)]
pub fn equal_halves(a: u32, b: u32) -> u32 {
    each_half([a, b], |[a, b]| if a == b { u16::MAX } else { 0 })
}

/// `a * b + c` for each of two `f16`s. The result must be exact.
#[inline(always)]
pub fn fma_halves(a: u32, b: u32, c: u32) -> u32 {
    each_half([a, b, c], |[a, b, c]| f32_to_f16(a * b + c))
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

/// As `core::array::from_fn`, which is several functions for each closure. The emulator has thousands of
/// those, and is built without optimisation.
#[inline]
pub fn from_fn<T: Copy, const N: usize>(mut item: impl FnMut(usize) -> T) -> [T; N] {
    let (mut items, mut index) = ([item(0); N], 1);
    while index < N {
        items[index] = item(index);
        index += 1;
    }
    items
}
