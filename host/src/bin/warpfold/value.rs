//! One element of a result, whatever its type.

use std::fmt;

use half::{bf16, f16};
use warpfold::{DType, Tensor};

use crate::float_format::FloatFormat;

#[derive(Clone, Copy)]
pub enum Value {
    Bool(bool),
    Integer(i128),
    /// The exact value, and the type it came from.
    Float(f64, FloatFormat),
}

impl Value {
    /// The element of a reduction's result at `index`, counted in C order.
    pub fn at(result: &Tensor, index: usize) -> Self {
        let dtype = result.dtype();
        macro_rules! read {
            ($type:ty) => {
                <$type>::from_ne_bytes(result.bytes().as_chunks().0[index]).into()
            };
        }
        let float = |value| Self::Float(value, FloatFormat::of(dtype).expect("a float type"));
        match dtype {
            DType::Bool => Self::Bool(result.bytes()[index] != 0),
            DType::U8 => Self::Integer(read!(u8)),
            DType::U16 => Self::Integer(read!(u16)),
            DType::U32 => Self::Integer(read!(u32)),
            DType::U64 => Self::Integer(read!(u64)),
            DType::I8 => Self::Integer(read!(i8)),
            DType::I16 => Self::Integer(read!(i16)),
            DType::I32 => Self::Integer(read!(i32)),
            DType::I64 => Self::Integer(read!(i64)),
            DType::F16 => float(read!(f16)),
            DType::BF16 => float(read!(bf16)),
            DType::F32 => float(read!(f32)),
            DType::F64 => float(read!(f64)),
            _ => unreachable!("no reduction gives {dtype}"),
        }
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Self::Bool(value) => value.into(),
            Self::Integer(value) => value as f64,
            Self::Float(value, _) => value,
        }
    }

    /// The exact value, if it is a whole number. A huge float saturates, far beyond any 64-bit one.
    pub fn to_integer(self) -> Option<i128> {
        match self {
            Self::Bool(value) => Some(value.into()),
            Self::Integer(value) => Some(value),
            Self::Float(value, _) => (value.fract() == 0.0).then_some(value as i128),
        }
    }
}

impl From<f64> for Value {
    fn from(value: f64) -> Self {
        Self::Float(value, FloatFormat::of(DType::F64).expect("a float type"))
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bool(value) => out.write_str(if value { "True" } else { "False" }),
            Self::Integer(value) => write!(out, "{value}"),
            Self::Float(value, _) if value.is_nan() => out.write_str("nan"),
            // The shortest form would pad a whole number with zeros: 65500 for 65504.
            Self::Float(value, _) if value.fract() == 0.0 && value.abs() < 1e16 => {
                write!(out, "{value:?}")
            }
            Self::Float(value, format) => write!(out, "{:?}", format.shortest(value)),
        }
    }
}
