"""Reading anything in host memory as a NumPy array."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
import numpy.ma  # NumPy would load it in the middle of the first call

from .._companions import ARRAY_KEYWORDS

_MASKED = (
    "warpfold would lose this mask: it takes a masked array only as the whole of a call's first "
    "input. Pass it so, or fill it: values with NaN for a nan* function, weights with 0, ids with -1"
)


def as_array(a: Any) -> np.ndarray[Any, Any]:
    """As `numpy.asarray`, but it refuses to drop a mask."""
    if type(a) is np.ndarray:
        return a
    if isinstance(a, np.ma.MaskedArray):
        raise TypeError(_MASKED)
    return np.asarray(_without_masks(a))


def unmask(data: Any, hidden: Any, keywords: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The input and the keywords that stand for a masked array, which is given as its two parts.
    They may be Dask's."""
    for keyword in ARRAY_KEYWORDS:
        if keyword != "where" and keywords.get(keyword) is not None:
            # As netCDF4 gives for a variable with nothing missing.
            if isinstance(hidden, np.ndarray | np.bool_) and not hidden.any():
                return data, dict(keywords)
            raise TypeError(
                f"a masked array with {keyword}= is not supported: fill it with NaN, and use a "
                "nan* function"
            )
    if (where := keywords.get("where")) is None:
        return data, {**keywords, "where": ~hidden}
    if isinstance(where, np.ma.MaskedArray):
        # As `a > 0` is. What it hides is not known to be true.
        where = where.filled(False)
    return data, {**keywords, "where": np.where(hidden, False, where)}


def _without_masks(a: Any) -> Any:
    """`a`, with each array-like in it read. A netCDF4 variable, for one, gives a masked array."""
    if isinstance(a, list | tuple | deque):
        numbers = all(issubclass(type_, int | float | np.generic) for type_ in set(map(type, a)))
        return a if numbers else [_without_masks(item) for item in a]
    if np.ma.is_masked(a := np.asanyarray(a)):
        raise TypeError(_MASKED)
    return a
