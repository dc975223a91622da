//! What a group with no elements gives.

use warpfold_cpu::in_default_float_mode;
use warpfold_kernels::element::{BF16, Element as _, F8, F16};
use warpfold_kernels::math::Double;
use warpfold_kernels::math::rounding::encode;

use crate::computation::Computation;
use crate::{DType, Error, Result};

/// A number of any type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Fill {
    Integer(i128),
    /// The bits of an `f64`.
    Float(u64),
}

/// The least and the greatest value of an integer type, or of `bool`.
pub(super) fn limits(dtype: DType) -> [i128; 2] {
    let bits = if dtype == DType::Bool { 1 } else { 8 * dtype.size() };
    let least = if dtype.is_signed_integer() { -1 << (bits - 1) } else { 0 };
    [least, least + (1 << bits) - 1]
}

impl Fill {
    /// The element of type `dtype` that is stored as `bytes`.
    pub fn of(dtype: DType, bytes: &[u8]) -> Self {
        let bits = bytes.iter().rfold(0, |higher: u64, &byte| higher << 8 | u64::from(byte));
        let float = |value: f32| Self::Float(f64::from(value).to_bits());
        match dtype {
            DType::F64 => Self::Float(bits),
            DType::F32 => float(f32::from_bits(bits as u32)),
            DType::BF16 => float(BF16::widen(bits, dtype)),
            DType::F16 => float(F16::widen(bits, dtype)),
            _ if dtype.is_float() => float(F8::widen(bits, dtype)),
            _ if i128::from(bits) > limits(dtype)[1] => {
                Self::Integer(i128::from(bits) - (1 << (8 * bytes.len())))
            }
            _ => Self::Integer(bits.into()),
        }
    }

    /// A form for sending to another process.
    pub fn to_words(fill: Option<Self>) -> [u64; 3] {
        match fill {
            None => [0; 3],
            Some(Self::Integer(value)) => [1, value as u64, (value >> 64) as u64],
            Some(Self::Float(bits)) => [2, bits, 0],
        }
    }

    /// Reads what [`to_words`](Self::to_words) gave.
    pub fn from_words([kind, low, high]: [u64; 3]) -> Option<Self> {
        match kind {
            0 => None,
            1 => Some(Self::Integer(i128::from(high as i64) << 64 | i128::from(low))),
            _ => Some(Self::Float(low)),
        }
    }

    /// Its bits in `dtype`. A float type rounds it, and any other must hold it.
    fn bits(self, dtype: DType) -> Result<u64> {
        let (float, whole) = match self {
            Self::Integer(value) => {
                // To odd, if it is to be rounded again.
                let wide = Double::sum(value as f64, (value - value as f64 as i128) as f64);
                (if dtype == DType::F64 { wide.high } else { wide.to_odd() }, Some(value))
            }
            Self::Float(bits) => {
                let value = f64::from_bits(bits);
                (value, (value.fract() == 0.0 && value.abs() < 1e38).then_some(value as i128))
            }
        };
        if dtype.is_float() {
            return Ok(encode(float, dtype));
        }
        let [least, greatest] = limits(dtype);
        let fill = || whole.map_or(format!("{float:?}"), |whole| whole.to_string());
        let held = whole.filter(|whole| (least..=greatest).contains(whole));
        held.map(|whole| whole as u64).ok_or_else(|| Error::BadFill { fill: fill(), result: dtype })
    }

    /// The bits of an empty group's first field and of its others, unless the fold's own will do.
    pub fn for_empty(fill: Option<Self>, computation: &Computation) -> Result<Option<[u64; 2]>> {
        let result = computation.options.result;
        if let Some(fill) = fill {
            return Ok(Some([in_default_float_mode(|| fill.bits(result))?; 2]));
        }
        let ends = computation.operation.empty_is_greatest;
        let limit = |&is_greatest: &bool| limits(result)[usize::from(is_greatest)] as u64;
        let ends = ends.first().zip(ends.last()).filter(|_| !result.is_float());
        Ok(ends.map(|(first, last)| [limit(first), limit(last)]))
    }
}
