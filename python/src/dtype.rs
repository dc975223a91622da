//! Element types, as Python and DLPack name them.

use dlpk::sys::DLDataTypeCode::*;
use dlpk::sys::{DLDataType, DLDataTypeCode};
use numpy::npyffi::NPY_TYPES::NPY_USERDEF;
use numpy::{PyArrayDescr, PyArrayDescrMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyString;
use warpfold::DType;

use crate::error::ComplexError;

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
    find(code, bits.into()).filter(|_| lanes == 1).ok_or_else(|| {
        if code == kDLComplex as u8 {
            unsupported(&format!("complex{bits}"))
        } else {
            unsupported(&format!("DLPack type {code} of {lanes} x {bits} bits"))
        }
    })
}

pub fn from_numpy(dtype: &Bound<PyArrayDescr>) -> PyResult<DType> {
    // NumPy works out a type's name in Python, so only an error asks for it.
    let found = match dtype.kind() {
        _ if dtype.num() >= NPY_USERDEF as i32 => from_name(dtype.typeobj().name()?.to_str()?).ok(),
        b'f' => find(kDLFloat as u8, dtype.itemsize() * 8),
        b'i' => find(kDLInt as u8, dtype.itemsize() * 8),
        b'u' => find(kDLUInt as u8, dtype.itemsize() * 8),
        b'b' => Some(DType::Bool),
        _ => None,
    };
    found.map_or_else(|| Err(unsupported(dtype.getattr("name")?.extract()?)), Ok)
}

fn find(code: u8, bits: usize) -> Option<DType> {
    TYPES.iter().find(|row| row.2 as u8 == code && row.0.size() * 8 == bits).map(|row| row.0)
}

/// It is interned, so that Python looks it up quickly.
pub fn name(py: Python<'_>, dtype: DType) -> Bound<'_, PyString> {
    static NAMES: PyOnceLock<[Py<PyString>; TYPES.len()]> = PyOnceLock::new();
    let names = NAMES.get_or_init(py, || TYPES.map(|row| PyString::intern(py, row.1).unbind()));
    names[row(dtype)].bind(py).clone()
}

pub fn to_numpy(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyArrayDescr>> {
    static FOUND: [PyOnceLock<Py<PyArrayDescr>>; TYPES.len()] = [const { PyOnceLock::new() }; _];
    let found = FOUND[row(dtype)].get_or_try_init(py, || {
        if dtype == DType::BF16 {
            py.import("ml_dtypes").map_err(|cause| {
                let error =
                    PyTypeError::new_err("NumPy has no bfloat16 without the ml_dtypes package");
                error.set_cause(py, Some(cause));
                error
            })?;
        }
        PyArrayDescr::new(py, name(py, dtype)).map(Bound::unbind)
    })?;
    Ok(found.bind(py).clone())
}

/// NumPy's type of this name.
#[pyfunction]
pub fn dtype_named<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyArrayDescr>> {
    to_numpy(py, from_name(name)?)
}

pub fn to_dlpack(dtype: DType) -> DLDataType {
    DLDataType { code: TYPES[row(dtype)].2, bits: dtype.size() as u8 * 8, lanes: 1 }
}

fn row(dtype: DType) -> usize {
    TYPES.iter().position(|row| row.0 == dtype).expect("every type has a row")
}

fn unsupported(name: &str) -> PyErr {
    if matches!(name, "complex64" | "complex128") {
        return ComplexError::new_err(format!(
            "warpfold does not support {name} here; complex arrays have the plain functions sum, \
             mean, sumsq, l2, var and std"
        ));
    }
    let known = TYPES.map(|row| row.1).join(", ");
    PyTypeError::new_err(format!(
        "warpfold does not support {name}; it supports {known}, complex64, complex128"
    ))
}
