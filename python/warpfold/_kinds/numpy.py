"""NumPy arrays, and whatever NumPy can make one of."""

from collections import deque
from typing import Any

import numpy as np

from .._native import Array, Reduction, dtype_named
from .._request import Arguments, Request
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


def borrow(a: Any, reduction: Reduction) -> Array:
    """`a`, or a copy if `reduction` cannot read it where it lies."""
    while (source := Array.from_numpy(a)) is None or reduction.would_misread(source):
        if type(a) is not np.ndarray:
            a = as_array(a)
        elif a.dtype == bool:
            a = a.view(np.uint8) != 0
        else:
            a = a.astype(a.dtype.newbyteorder("="), order="C")
    return source


class NumPy(NumPyLike):
    def reduce(self, a: Any, arguments: Arguments) -> Any:
        reduction = Reduction(*arguments)
        return reduction.run_to_numpy(borrow(a, reduction))

    def reduce_with_conversions(self, a: Any, request: Request, initial: Any) -> Any:
        return super().reduce_with_conversions(as_array(a), request, initial)

    def astype(self, a: Any, dtype: str) -> Any:
        return a.astype(dtype_named(dtype), copy=False)

    def split(self, result: Any, fields: int) -> tuple[Any, ...]:
        return tuple(result.transpose(-1, *range(result.ndim - 1)))


KIND = NumPy(np)
