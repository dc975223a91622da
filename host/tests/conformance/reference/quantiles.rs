//! Quantiles, by sorting and exact arithmetic.

use warpfold::{DType, Method};

use super::accuracy::{Accuracy, Allowed, signed_order};
use super::format::{Class, Format, Value, mask};

/// The options that concern each output.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub method: Method,
    pub absolute: bool,
    pub skip_nan: bool,
}

impl Rules {
    /// The type of the result, unless another is asked for.
    pub fn natural_dtype(self, input: DType) -> DType {
        use DType::*;
        match (input, self.method, self.absolute) {
            (F8E4M3 | F8E5M2, ..) => F32,
            (F16 | BF16 | F32 | F64, ..) => input,
            (_, Method::Linear | Method::Midpoint, _) => F64,
            (I8, _, true) => U8,
            (I16, _, true) => U16,
            (I32, _, true) => U32,
            (I64, _, true) => U64,
            _ => input,
        }
    }

    /// What each quantile of `values` may be, in the type `result`.
    pub fn quantiles(self, mut values: Vec<Value>, q: &[f64], result: DType) -> Vec<Allowed> {
        let count = values.len();
        values.retain(|value| value.class != Class::Nan);
        if values.is_empty() || (values.len() < count && !self.skip_nan) {
            let nan = Format::of(result).expect("only floats have no quantile").nan();
            return vec![Allowed::Bits(nan); q.len()];
        }
        values.iter_mut().filter(|_| self.absolute).for_each(|value| *value = value.abs());
        values.sort_unstable_by_key(signed_order);
        q.iter().map(|q| self.at(&values, q * (values.len() - 1) as f64, result)).collect()
    }

    fn at(self, sorted: &[Value], position: f64, result: DType) -> Allowed {
        let (below, above) = match self.method {
            Method::Lower => (position.floor(), position.floor()),
            Method::Higher => (position.ceil(), position.ceil()),
            Method::Nearest => (position.round_ties_even(), position.round_ties_even()),
            _ => (position.floor(), position.ceil()),
        };
        let (lower, upper) = (sorted[below as usize], sorted[above as usize]);
        let Some(format) = Format::of(result) else {
            return Allowed::Bits(lower.key as u64 & mask(result));
        };
        let accuracy = Accuracy { result: format, is_narrow: false, is_integer: false, count: 2 };
        let is_element = signed_order(&lower) == signed_order(&upper);
        match (lower.class, upper.class) {
            (Class::Infinite, Class::Infinite) if !is_element => accuracy.nan(),
            (Class::Infinite, _) => accuracy.infinity(lower.negative),
            (_, Class::Infinite) => accuracy.infinity(upper.negative),
            _ if is_element && lower.is_zero() => accuracy.zero(lower.negative),
            _ if is_element => accuracy.rounded_once(&lower.exact()),
            _ => {
                let weight = if self.method == Method::Midpoint { 0.5 } else { position.fract() };
                let weight = Format::F64.decode(weight.to_bits()).exact();
                let (start, gap) = (lower.exact(), &upper.exact() - &lower.exact());
                accuracy.within_an_ulp(&(&start + &(&weight * &gap)))
            }
        }
    }
}
