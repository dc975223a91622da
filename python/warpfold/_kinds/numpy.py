"""NumPy arrays, and whatever NumPy can make one of."""

import importlib
from collections import deque
from functools import cache
from typing import Any

import numpy as np

from .._native import Array, Reduction
from .._request import Request, dtype_name
from .kind import NumPyLike

_MASKED = "warpfold ignores masks: fill with NaN and use a nan* function"


def as_array(a: Any) -> np.ndarray[Any, Any]:
    """As `numpy.asarray`, but it refuses to drop a mask."""
    if type(a) is np.ndarray:
        return a
    if isinstance(a, np.ma.MaskedArray):
        raise TypeError(_MASKED)
    return np.asarray(_without_masks(a))


def _without_masks(a: Any) -> Any:
    """`a`, with each array-like in it read. A netCDF4 variable, for one, gives a masked array."""
    if isinstance(a, list | tuple | deque):
        numbers = all(issubclass(type_, int | float | np.generic) for type_ in set(map(type, a)))
        return a if numbers else [_without_masks(item) for item in a]
    if np.ma.is_masked(a := np.asanyarray(a)):
        raise TypeError(_MASKED)
    return a


def borrow(a: Any) -> Array:
    a = as_array(a)
    name = dtype_name(a.dtype)
    # Swapped bytes, and a field of packed records, are the two things that a view cannot describe.
    if not a.dtype.isnative or any(stride % (a.itemsize or 1) for stride in a.strides):
        a = a.astype(a.dtype.newbyteorder("="), order="C")
    # The kernels read a bool as its byte, and a mask made with `view(bool)` may hold any byte.
    if name == "bool" and _greatest(a.view(np.uint8)) > 1:
        a = np.asarray(a.view(np.uint8) != 0)
    return Array.from_numpy(a, name)


def _greatest(a: np.ndarray[Any, Any]) -> Any:
    """NumPy starts sooner, but has one thread and ignores Ctrl-C."""
    if a.size < 2**24:
        return a.max(initial=0)
    return reduce_borrowed(borrow(a), Reduction("max", False, None, False, None, 0, False))


@cache
def dtype_named(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        try:
            importlib.import_module("ml_dtypes")
        except ImportError as error:
            raise TypeError("NumPy has no bfloat16 without the ml_dtypes package") from error
    return np.dtype(name)


def reduce_borrowed(source: Array, reduction: Reduction) -> np.ndarray[Any, Any]:
    """The result for host memory as an array, even at rank 0."""
    shape, name = reduction.describe(source)
    result = np.empty(shape, dtype_named(name))
    exportable = result.view(np.uint16) if name == "bfloat16" else result
    reduction.run_into(source, exportable.__dlpack__(), 0)
    return result


class NumPy(NumPyLike):
    def reduce(self, a: Any, reduction: Reduction) -> Any:
        result = reduce_borrowed(borrow(a), reduction)
        return result if result.ndim else result[()]

    def reduce_with_conversions(self, a: Any, request: Request, initial: Any) -> Any:
        return super().reduce_with_conversions(as_array(a), request, initial)

    def astype(self, a: Any, dtype: str) -> Any:
        return a.astype(dtype_named(dtype), copy=False)

    def split(self, result: Any, fields: int) -> tuple[Any, ...]:
        return tuple(np.moveaxis(result, -1, 0))


KIND = NumPy(np)
