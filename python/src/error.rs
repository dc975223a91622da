//! The library's errors, as the exceptions that NumPy raises.

use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::{create_exception, import_exception};
use warpfold::Error;

import_exception!(numpy.exceptions, AxisError);
create_exception!(
    warpfold._native,
    ResultTypeError,
    PyTypeError,
    "The op cannot give the `dtype` that was asked for."
);
create_exception!(
    warpfold._native,
    ComplexError,
    PyTypeError,
    "The type is complex, which only `warpfold._complex` can reduce."
);

pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::AxisOutOfRange { axis, rank } => AxisError::new_err((axis, rank)),
        Error::BadOutDtype { .. } => ResultTypeError::new_err(message),
        Error::OutOfMemory { .. } | Error::OutOfGpuMemory { .. } => PyMemoryError::new_err(message),
        _ if error.is_device_failure() => PyRuntimeError::new_err(message),
        _ => PyValueError::new_err(message),
    }
}
