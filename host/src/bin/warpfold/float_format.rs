//! The grid of values that each float type can hold.

use warpfold::DType;

#[derive(Clone, Copy)]
pub struct FloatFormat {
    pub dtype: DType,
    /// Bits in the significand, the hidden one included.
    pub precision: u32,
    /// The exponent of the least normal value.
    min_exponent: i32,
    greatest: f64,
}

impl FloatFormat {
    pub fn of(dtype: DType) -> Option<Self> {
        let (precision, min_exponent, greatest) = match dtype {
            DType::F8E4M3 => (4, -6, 448.0),
            DType::F8E5M2 => (3, -14, 57344.0),
            DType::F16 => (11, -14, 65504.0),
            DType::BF16 => (8, -126, half::bf16::MAX.to_f64()),
            DType::F32 => (24, -126, f32::MAX.into()),
            DType::F64 => (53, -1022, f64::MAX),
            _ => return None,
        };
        Some(Self { dtype, precision, min_exponent, greatest })
    }

    /// The steps from `a` to `b` once both are rounded to this type. NaN equals NaN, and the zeros
    /// are equal. `None` if only one is NaN, or if they differ and one is infinite.
    pub fn ulps(self, a: f64, b: f64) -> Option<u64> {
        match (self.position(a), self.position(b)) {
            (Some(a), Some(b)) => Some(a.abs_diff(b)),
            (None, None) if a.is_nan() || b.is_nan() => (a.is_nan() && b.is_nan()).then_some(0),
            (None, None) => (a.signum() == b.signum()).then_some(0),
            _ => None,
        }
    }

    /// The number with the fewest decimal digits that rounds to `value` in this type.
    pub fn shortest(self, value: f64) -> f64 {
        (0..17)
            .filter_map(|decimals| format!("{value:.decimals$e}").parse().ok())
            .find(|&short| self.ulps(short, value) == Some(0))
            .unwrap_or(value)
    }

    /// Signed steps from zero to the nearest value of this type; `None` if that is not finite.
    fn position(self, value: f64) -> Option<i64> {
        let steps = value.is_finite().then(|| self.steps(value.abs()))?;
        (steps <= self.steps(self.greatest)).then_some(if value < 0.0 { -steps } else { steps })
    }

    fn steps(self, magnitude: f64) -> i64 {
        let bits = magnitude.to_bits() as i64;
        if self.dtype == DType::F64 {
            return bits;
        }
        let fraction_bits = self.precision as i32 - 1;
        let exponent = ((bits >> 52) as i32 - 1023).max(self.min_exponent);
        let ulp = f64::from_bits(((exponent - fraction_bits + 1023) as u64) << 52);
        let binades_below = i64::from(exponent - self.min_exponent);
        (binades_below << fraction_bits) + (magnitude / ulp).round_ties_even() as i64
    }
}
