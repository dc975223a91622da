//! Element types, as Python and DLPack name them.

use dlpk::sys::DLDataTypeCode::*;
use dlpk::sys::{DLDataType, DLDataTypeCode};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use warpfold::DType;

/// NumPy, ml_dtypes, PyTorch, CuPy and JAX agree on these names.
const TYPES: [(DType, &str, DLDataTypeCode); 15] = [
    (DType::F32, "float32", kDLFloat),
    (DType::BF16, "bfloat16", kDLBfloat),
    (DType::F16, "float16", kDLFloat),
    (DType::F64, "float64", kDLFloat),
    (DType::F8E4M3, "float8_e4m3fn", kDLFloat8_e4m3fn),
    (DType::F8E5M2, "float8_e5m2", kDLFloat8_e5m2),
    (DType::Bool, "bool", kDLBool),
    (DType::I8, "int8", kDLInt),
    (DType::I16, "int16", kDLInt),
    (DType::I32, "int32", kDLInt),
    (DType::I64, "int64", kDLInt),
    (DType::U8, "uint8", kDLUInt),
    (DType::U16, "uint16", kDLUInt),
    (DType::U32, "uint32", kDLUInt),
    (DType::U64, "uint64", kDLUInt),
];

pub fn from_name(name: &str) -> PyResult<DType> {
    TYPES.iter().find(|row| row.1 == name).map(|row| row.0).ok_or_else(|| unsupported(name))
}

pub fn from_dlpack(code: u8, bits: u8, lanes: u16) -> PyResult<DType> {
    let found = TYPES
        .iter()
        .find(|row| row.2 as u8 == code && row.0.size() * 8 == usize::from(bits) && lanes == 1);
    found.map(|row| row.0).ok_or_else(|| {
        if code == kDLComplex as u8 {
            unsupported(&format!("complex{bits}"))
        } else {
            unsupported(&format!("DLPack type {code} of {lanes} x {bits} bits"))
        }
    })
}

pub fn name(dtype: DType) -> &'static str {
    row(dtype).1
}

pub fn to_dlpack(dtype: DType) -> DLDataType {
    DLDataType { code: row(dtype).2, bits: dtype.size() as u8 * 8, lanes: 1 }
}

fn row(dtype: DType) -> &'static (DType, &'static str, DLDataTypeCode) {
    TYPES.iter().find(|row| row.0 == dtype).expect("every type has a row")
}

fn unsupported(name: &str) -> PyErr {
    let known = TYPES.map(|row| row.1).join(", ");
    PyTypeError::new_err(format!("warpfold does not support {name}; it supports {known}"))
}
