//! What stored bits mean, and how an exact number is rounded to them.

use std::cmp::Ordering;

use warpfold::DType;

use super::exact::Exact;

/// One element.
#[derive(Clone, Copy, Debug)]
pub struct Value {
    pub class: Class,
    pub negative: bool,
    /// A finite value is this times `2^exponent`.
    pub magnitude: u64,
    pub exponent: i32,
    /// Orders the numbers of one type. The zeros tie.
    pub key: i128,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    Finite,
    Infinite,
    Nan,
}

impl Value {
    pub fn decode(dtype: DType, bits: u64) -> Self {
        if let Some(format) = Format::of(dtype) {
            return format.decode(bits);
        }
        let spare = 128 - 8 * dtype.size();
        let key = if is_signed(dtype) { (bits as i128) << spare >> spare } else { bits as i128 };
        let magnitude = key.unsigned_abs() as u64;
        Self { class: Class::Finite, negative: key < 0, magnitude, exponent: 0, key }
    }

    pub fn is_zero(&self) -> bool {
        self.key == 0
    }

    pub fn abs(self) -> Self {
        Self { negative: false, key: self.key.abs(), ..self }
    }

    pub fn exact(&self) -> Exact {
        let magnitude = i128::from(self.magnitude);
        Exact::new(if self.negative { -magnitude } else { magnitude }, self.exponent.into())
    }

    /// Exact for floats; wide integers are rounded.
    pub fn to_f64(self) -> f64 {
        let half = self.exponent / 2;
        let power = |exponent: i32| f64::from_bits(((exponent + 1023) as u64) << 52);
        let magnitude = match self.class {
            Class::Finite => self.magnitude as f64 * power(half) * power(self.exponent - half),
            Class::Infinite => f64::INFINITY,
            Class::Nan => f64::NAN,
        };
        if self.negative { -magnitude } else { magnitude }
    }
}

pub fn is_signed(dtype: DType) -> bool {
    matches!(dtype, DType::I8 | DType::I16 | DType::I32 | DType::I64)
}

/// The bits that one element of `dtype` has.
pub fn mask(dtype: DType) -> u64 {
    if dtype == DType::Bool { 1 } else { u64::MAX >> (64 - 8 * dtype.size()) }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Rounding {
    NearestEven,
    Up,
    Down,
}

/// A binary floating-point format.
#[derive(Clone, Copy, PartialEq)]
pub struct Format {
    exponent_bits: u32,
    pub fraction_bits: u32,
    has_infinity: bool,
}

impl Format {
    pub const F64: Self = Self { exponent_bits: 11, fraction_bits: 52, has_infinity: true };

    pub fn of(dtype: DType) -> Option<Self> {
        let (exponent_bits, fraction_bits) = match dtype {
            DType::F8E4M3 => (4, 3),
            DType::F8E5M2 => (5, 2),
            DType::F16 => (5, 10),
            DType::BF16 => (8, 7),
            DType::F32 => (8, 23),
            DType::F64 => (11, 52),
            _ => return None,
        };
        Some(Self { exponent_bits, fraction_bits, has_infinity: dtype != DType::F8E4M3 })
    }

    /// The sign bit if `negative`, and so also the zero of that sign.
    pub fn sign(self, negative: bool) -> u64 {
        u64::from(negative) << (self.exponent_bits + self.fraction_bits)
    }

    /// The greatest finite number.
    pub fn max(self) -> u64 {
        self.sign(true) - if self.has_infinity { (1 << self.fraction_bits) + 1 } else { 2 }
    }

    /// Infinity, or the finite number nearest to it if there is none.
    pub fn infinity(self, negative: bool) -> u64 {
        self.sign(negative) | (self.max() + u64::from(self.has_infinity))
    }

    /// The positive quiet NaN.
    pub fn nan(self) -> u64 {
        (self.max() + 1) | 1 << (self.fraction_bits - 1)
    }

    /// The exponent of the least normal number.
    pub fn min_exponent(self) -> i64 {
        2 - (1 << (self.exponent_bits - 1))
    }

    /// The exponent of the last place of a number whose leading bit has exponent `log2`.
    fn last_place(self, log2: Option<i64>) -> i64 {
        log2.unwrap_or(i64::MIN).max(self.min_exponent()) - i64::from(self.fraction_bits)
    }

    pub fn ulp(self, value: &Exact) -> Exact {
        Exact::power_of_two(self.last_place(value.log2()))
    }

    pub fn smallest_subnormal(self) -> Exact {
        Exact::power_of_two(self.last_place(None))
    }

    pub fn decode(self, bits: u64) -> Value {
        let unsigned = bits & (self.sign(true) - 1);
        let negative = unsigned != bits;
        let class = match unsigned.saturating_sub(self.max()) {
            0 => Class::Finite,
            1 if self.has_infinity => Class::Infinite,
            _ => Class::Nan,
        };
        let binade = (unsigned >> self.fraction_bits).saturating_sub(1);
        Value {
            class,
            negative,
            magnitude: unsigned - (binade << self.fraction_bits),
            exponent: (self.last_place(None) + binade as i64) as i32,
            key: if negative { -(unsigned as i128) } else { unsigned as i128 },
        }
    }

    /// The unsigned bits of `units` times `2^place`, which run on past the greatest number.
    fn compose(self, units: u64, place: i64) -> u128 {
        (((place - self.last_place(None)) as u128) << self.fraction_bits) + u128::from(units)
    }

    pub fn round(self, value: &Exact, rounding: Rounding) -> u64 {
        let (negative, place) = (value.is_negative(), self.last_place(value.log2()));
        let (units, rest) = value.units(place);
        let is_inward = rounding == if negative { Rounding::Up } else { Rounding::Down };
        let grows = match (rounding, rest) {
            (_, None) | (Rounding::NearestEven, Some(Ordering::Less)) => false,
            (Rounding::NearestEven, Some(Ordering::Equal)) => units % 2 == 1,
            _ => !is_inward,
        };
        let limit = if is_inward { self.max() } else { self.infinity(false) };
        let unsigned = self.compose(units as u64 + u64::from(grows), place).min(limit.into());
        self.sign(negative) | unsigned as u64
    }

    /// `value` rounded toward zero, with no big integers: for making inputs.
    pub fn truncate(self, value: f64) -> u64 {
        let Value { class, negative, magnitude, exponent, .. } = Self::F64.decode(value.to_bits());
        let exponent = i64::from(exponent);
        let place = self.last_place(magnitude.checked_ilog2().map(|top| exponent + top as i64));
        let units = magnitude.unbounded_shr((place - exponent) as u32);
        match class {
            Class::Nan => self.nan(),
            Class::Infinite => self.infinity(negative),
            Class::Finite => {
                self.sign(negative) | self.compose(units, place).min(self.max().into()) as u64
            }
        }
    }
}

#[test]
fn decoding_matches_the_half_crate() {
    use warpfold::{bf16, f16};
    for bits in 0..=u16::MAX {
        let theirs = [f16::from_bits(bits).to_f64(), bf16::from_bits(bits).to_f64()];
        for (dtype, theirs) in [DType::F16, DType::BF16].into_iter().zip(theirs) {
            let ours = Value::decode(dtype, bits.into()).to_f64();
            assert!(ours.to_bits() == theirs.to_bits() || ours.is_nan() && theirs.is_nan());
        }
    }
    let e4m3 = |bits| Value::decode(DType::F8E4M3, bits).to_f64();
    assert_eq!([e4m3(0x01), e4m3(0x78), e4m3(0xfe)], [1.0 / 512.0, 256.0, -448.0]);
    assert!(e4m3(0x7f).is_nan());
}

#[test]
fn rounding_matches_the_processor() {
    let mut rng = fastrand::Rng::with_seed(1);
    let single = Format::of(DType::F32).unwrap();
    let nearest = |value: Exact| single.round(&value, Rounding::NearestEven) as u32;
    for _ in 0..5000 {
        // Short mantissas make ties.
        let [a, b] = [(); 2].map(|()| rng.u32(1 << 22..0x7f80_0000) & u32::MAX << rng.u32(..23));
        let (x, y) = (single.decode(a.into()).exact(), single.decode(b.into()).exact());
        let (a, b) = (f32::from_bits(a), f32::from_bits(b));
        assert_eq!(nearest(&x - &y), (a - b).to_bits());
        assert_eq!(nearest(&x * &y), (a * b).to_bits());
        assert_eq!(nearest((-&x).over(&y)), (-a / b).to_bits());
        assert_eq!(nearest(x.root()), a.sqrt().to_bits());
        let product = f64::from(a) * f64::from(b);
        assert_eq!(single.round(&(&x * &y), Rounding::Down), single.truncate(product));
    }
}
