"""Reading anything in host memory as a NumPy array."""

from collections import deque
from typing import Any

import numpy as np

_MASKED = "warpfold ignores masks: fill with NaN and use a nan* function, or fill ids with -1"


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
