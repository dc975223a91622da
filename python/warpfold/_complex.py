"""Complex arrays, as real ones with one more axis: the last, which holds the two parts.

Everything here is a view, a real reduction or an elementwise op of the array's own library. So it
stays on the device, and a framework can differentiate and compile it.
"""

import math
from typing import Any, Protocol

from . import _conversions
from ._companions import Companion
from ._request import COMPLEX, FLOATS, Request, dtype_name
from ._second import Second

_LINEAR = ("sum", "mean")
_SQUARES = ("sumsq", "l2")
# What joins the parts' results. Deviations add as the sides of a right angle, which cannot overflow
# midway as the root of a variance could.
SPREADS = {"var": "sum", "std": "l2"}


class Arrays(_conversions.Arrays, Protocol):
    """What this needs from a kind of array."""

    def to_parts(self, a: Any) -> Any:
        """The complex array `a` as a real one; a view, if the library has them."""

    def from_parts(self, parts: Any) -> Any:
        """The inverse of `to_parts`, for a new array."""


def reduce(
    arrays: Arrays, a: Any, request: Request, initial: Any, companion: Companion | None = None
) -> Any:
    """`_conversions.reduce`, for an array that may be complex."""
    if (source := dtype_name(a.dtype)) not in COMPLEX:
        return _conversions.reduce(arrays, a, request, initial, companion)
    request = resolve(request, a.ndim, source, companion)
    request = request._replace(dtype=COMPLEX.get(str(request.dtype), request.dtype))
    parts, library = arrays.to_parts(a), arrays.library
    if request.skip_nan:
        is_nan = library.isnan(parts)
        parts = library.where(is_nan[..., :1] | is_nan[..., 1:], math.nan, parts)
    if request.op in _SQUARES:
        result = arrays.run(parts, request._replace(axis=(*request.axes, a.ndim)))
        return result[..., 0] if request.keepdims else result
    if request.op in SPREADS:
        return _spread(arrays, parts, request)
    if initial is None:
        return arrays.from_parts(arrays.run(parts, request))
    start = _conversions.as_element(initial, "complex128")
    totals = [
        _conversions.reduce(arrays, parts[..., part], request, value)
        for part, value in enumerate((start.real, start.imag))
    ]
    return arrays.from_parts(library.stack(totals, -1))


def resolve(request: Request, rank: int, source: str, companion: Companion | None) -> Request:
    """As `Request.resolve`, for elements of the complex type `source`."""
    op = "nan" * request.skip_nan + request.op.replace("-", "_")
    if request.op not in (*_LINEAR, *_SQUARES, *SPREADS):
        raise TypeError(
            f"{op} of {source} is not supported; complex arrays have sum, mean, sumsq, l2, var "
            "and std"
        )
    if companion is not None:
        keywords = f"{companion.keyword}=" if isinstance(companion, Second) else "by= or offsets="
        raise TypeError(f"{op} of {source} is not supported with {keywords}")
    dtype, allowed = request.dtype or source, tuple(COMPLEX)
    if request.op not in _LINEAR:
        # As in PyTorch's norms, a complex type sets only the precision of a real result.
        dtype, allowed = COMPLEX.get(dtype, dtype), FLOATS
    if dtype not in allowed:
        raise TypeError(f"{op} of {source} cannot give {dtype}; it gives {' or '.join(allowed)}")
    return request._replace(
        axis=request._replace(dtype=None).resolved_axes(rank),
        keepdims=bool(request.keepdims) and rank > 0,
        dtype=dtype,
        ddof=float(request.ddof),
    )


def _spread(arrays: Arrays, parts: Any, request: Request) -> Any:
    """The parts' results stay in 64 bits until they are joined."""
    join = Request(SPREADS[request.op], False, -1, False, request.dtype, 0.0, False)
    of_parts = request._replace(dtype="float64")
    result = arrays.run(arrays.run(parts, of_parts), join)
    count = math.prod(parts.shape[axis] for axis in request.axes)
    # Fewer than two elements cannot vary, and a count that is unknown is NaN.
    if request.skip_nan or request.ddof < 2 or count > request.ddof:
        return result
    # With no degree of freedom a constant part gives NaN, which must not hide the other's infinity.
    deviations = arrays.run(parts, of_parts._replace(op="std", ddof=0.0))
    varies = arrays.run(deviations, join._replace(dtype=None)) > 0
    library = arrays.library
    result = library.where(
        varies & library.isnan(result), library.full_like(result, math.inf), result
    )
    return result[()]
