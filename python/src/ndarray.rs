//! NumPy's arrays through its C API. Its Python one would double the time of a small call.

use numpy::npyffi::{_PyArray_GET_ITEM_DATA, npy_intp};
use numpy::{
    PY_ARRAY_API, PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use crate::array::PerAxis;

/// The address of element `[0, 0, ...]`.
pub fn address(array: &Bound<PyUntypedArray>) -> usize {
    // SAFETY: the array is live.
    unsafe { (*_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data }.expose_provenance()
}

/// As `numpy.empty`.
pub fn empty<'py>(
    shape: &[usize],
    dtype: Bound<'py, PyArrayDescr>,
) -> PyResult<Bound<'py, PyUntypedArray>> {
    let py = dtype.py();
    let mut shape: PerAxis<_> = shape.iter().map(|&extent| extent as npy_intp).collect();
    let (rank, dtype) = (shape.len() as i32, dtype.into_dtype_ptr());
    // SAFETY: it reads `rank` extents, takes over the reference to the type, and gives a new array
    // or raises.
    unsafe {
        let array = PY_ARRAY_API.PyArray_Empty(py, rank, shape.as_mut_ptr(), dtype, 0);
        Ok(Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked())
    }
}

/// What `array[()]` gives.
pub fn scalar_at_rank_zero(array: Bound<'_, PyUntypedArray>) -> PyResult<Bound<'_, PyAny>> {
    let py = array.py();
    // SAFETY: it takes over the reference to the array, and gives a new one or raises.
    unsafe {
        Bound::from_owned_ptr_or_err(py, PY_ARRAY_API.PyArray_Return(py, array.into_ptr().cast()))
    }
}
