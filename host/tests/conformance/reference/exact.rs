//! Arithmetic far wider than any result: exact sums and products, and quotients, roots and
//! logarithms with bits to spare.

use std::cmp::Ordering;
use std::ops::{Add, Mul, Neg, Sub};

use num_bigint::{BigInt, BigUint, Sign};

/// The least precision of a result that cannot be exact.
const PRECISION: u64 = 192;

/// `mantissa * 2^exponent`.
#[derive(Clone, Debug)]
pub struct Exact {
    mantissa: BigInt,
    exponent: i64,
}

impl Exact {
    pub fn new(mantissa: impl Into<BigInt>, exponent: i64) -> Self {
        Self { mantissa: mantissa.into(), exponent }
    }

    pub fn whole(value: impl Into<BigInt>) -> Self {
        Self::new(value, 0)
    }

    pub fn power_of_two(exponent: i64) -> Self {
        Self::new(1, exponent)
    }

    /// The sum of terms `(is negative, magnitude, exponent)`. They are gathered in `i128` bins,
    /// 32 exponents wide, which spares a big-integer addition for each.
    pub fn sum(terms: impl Iterator<Item = (bool, u128, i32)> + Clone) -> Self {
        let lowest = terms.clone().map(|term| term.2).min().unwrap_or(0);
        let mut bins = Vec::<i128>::new();
        for (negative, magnitude, exponent) in terms {
            let (bin, shift) = ((exponent - lowest) as usize / 32, (exponent - lowest) % 32);
            if bins.len() < bin + 3 {
                bins.resize(bin + 3, 0);
            }
            let sign = if negative { -1 } else { 1 };
            bins[bin] += sign * ((magnitude as u64 as i128) << shift);
            bins[bin + 2] += sign * (((magnitude >> 64) as i128) << shift);
        }
        Self::new(bins.iter().rfold(BigInt::ZERO, |sum, &bin| (sum << 32) + bin), lowest.into())
    }

    pub fn is_zero(&self) -> bool {
        self.mantissa.sign() == Sign::NoSign
    }

    pub fn is_negative(&self) -> bool {
        self.mantissa.sign() == Sign::Minus
    }

    pub fn is_positive(&self) -> bool {
        self.mantissa.sign() == Sign::Plus
    }

    /// The exponent of the leading bit, unless this is zero.
    pub fn log2(&self) -> Option<i64> {
        (!self.is_zero()).then(|| self.exponent + self.mantissa.bits() as i64 - 1)
    }

    /// How many whole units of `2^exponent` the magnitude holds, and how what is left over, if
    /// anything is, compares with half a unit.
    pub fn units(&self, exponent: i64) -> (u128, Option<Ordering>) {
        let (magnitude, dropped) = (self.mantissa.magnitude(), exponent - self.exponent);
        let whole = if dropped < 0 { magnitude << -dropped } else { magnitude >> dropped };
        let rest = magnitude.trailing_zeros().filter(|&zeros| (zeros as i64) < dropped).map(
            |zeros| match (magnitude.bit(dropped as u64 - 1), zeros as i64 == dropped - 1) {
                (false, _) => Ordering::Less,
                (true, true) => Ordering::Equal,
                (true, false) => Ordering::Greater,
            },
        );
        (whole.try_into().expect("the units fit in 128 bits"), rest)
    }

    /// A cut-off result, with one more bit that is set if anything was lost. Rounding that to fewer
    /// bits gives the same as rounding the true value would.
    fn with_sticky_bit(sign: Sign, cut: BigUint, is_inexact: bool, exponent: i64) -> Self {
        Self::new(BigInt::from_biguint(sign, (cut << 1) + u8::from(is_inexact)), exponent - 1)
    }

    /// The quotient by a positive `divisor`.
    pub fn over(&self, divisor: &Self) -> Self {
        let shift = PRECISION + divisor.mantissa.bits();
        let (top, bottom) = (self.mantissa.magnitude() << shift, divisor.mantissa.magnitude());
        let quotient = &top / bottom;
        let is_inexact = &quotient * bottom != top;
        let exponent = self.exponent - divisor.exponent - shift as i64;
        Self::with_sticky_bit(self.mantissa.sign(), quotient, is_inexact, exponent)
    }

    /// The square root of the magnitude.
    pub fn root(&self) -> Self {
        let shift = 2 * PRECISION as i64 + (self.exponent & 1);
        let square = self.mantissa.magnitude() << shift;
        let root = square.sqrt();
        let is_inexact = &root * &root != square;
        Self::with_sticky_bit(Sign::Plus, root, is_inexact, (self.exponent - shift) / 2)
    }

    /// The leading bits, so that a long product stays short.
    pub fn shortened(self) -> Self {
        let dropped = self.mantissa.bits().saturating_sub(PRECISION);
        Self::new(self.mantissa >> dropped, self.exponent + dropped as i64)
    }

    /// The natural logarithm of a positive number, to within 2^-75.
    pub fn ln(&self) -> Self {
        let exponent = self.log2().expect("the number is positive");
        let mantissa = self.units(exponent - FRACTION).0;
        let whole_part = &Self::whole(exponent) * &Self::new(fixed_ln(2 * ONE), -FRACTION);
        &whole_part + &Self::new(fixed_ln(mantissa), -FRACTION)
    }
}

impl Add for &Exact {
    type Output = Exact;

    fn add(self, other: Self) -> Exact {
        let (fine, coarse) =
            if self.exponent < other.exponent { (self, other) } else { (other, self) };
        let aligned = &coarse.mantissa << (coarse.exponent - fine.exponent);
        Exact::new(aligned + &fine.mantissa, fine.exponent)
    }
}

impl Neg for &Exact {
    type Output = Exact;

    fn neg(self) -> Exact {
        Exact::new(-&self.mantissa, self.exponent)
    }
}

impl Sub for &Exact {
    type Output = Exact;

    fn sub(self, other: Self) -> Exact {
        self + &-other
    }
}

impl Mul for &Exact {
    type Output = Exact;

    fn mul(self, other: Self) -> Exact {
        Exact::new(&self.mantissa * &other.mantissa, self.exponent + other.exponent)
    }
}

/// Bits after the point in the fixed-point numbers below.
pub const FRACTION: i64 = 100;
const ONE: u128 = 1 << FRACTION;

fn fixed_mul(a: u128, b: u128) -> u128 {
    let (low, high) = a.carrying_mul(b, 0);
    high << (128 - FRACTION) | low >> FRACTION
}

/// `e^-x` in fixed point, to within 2^-88: the Taylor series of `x / 256`, squared eight times.
pub fn fixed_exp_neg(x: u128) -> u128 {
    if x >= 64 * ONE {
        return 0;
    }
    let series = (1..=19).rfold(ONE, |rest, degree| ONE - fixed_mul(x >> 8, rest) / degree);
    (0..8).fold(series, |power, _| fixed_mul(power, power))
}

/// `ln x` in fixed point, for `x` from 1 to 2: one Newton step from the `f64` logarithm.
fn fixed_ln(x: u128) -> i128 {
    let guess = ((x as f64 / ONE as f64).ln() * ONE as f64) as u128;
    (guess + fixed_mul(x, fixed_exp_neg(guess))) as i128 - ONE as i128
}

#[test]
fn logarithms_and_exponentials_match_known_digits() {
    let digits = |value: Exact| (&value * &Exact::whole(10_u128.pow(24))).units(0).0;
    assert_eq!(digits(Exact::whole(2).ln()), 693_147_180_559_945_309_417_232);
    assert_eq!(digits(Exact::whole(10).ln()), 2_302_585_092_994_045_684_017_991);
    assert_eq!(digits(Exact::new(fixed_exp_neg(ONE), -FRACTION)), 367_879_441_171_442_321_595_523);
    assert_eq!(digits(Exact::new(fixed_exp_neg(20 * ONE), -FRACTION)), 2_061_153_622_438_557);
}
