"""NumPy's integer `dtype` and its `initial`, which the native library lacks, as conversions.

The rule is to convert the result where that gives the same value, and otherwise the input.
"""

import math
from typing import Any, Protocol

import numpy as np

from ._companions import Companion, native_dtype
from ._fill import as_fill, check_fill
from ._native import Reduction, ResultTypeError
from ._request import COMPLEX, FLOATS, Request, dtype_name, is_float

_IDENTITIES = {"sum": 0, "prod": 1}


class Arrays(Protocol):
    """What the rule needs from a kind of array."""

    library: Any

    def astype(self, a: Any, dtype: str) -> Any:
        """`a` with elements of type `dtype`; no copy if it has them already."""

    def run(
        self, a: Any, request: Request, extra: Any = None, companion: Companion | None = None
    ) -> Any:
        """The native reduction. `extra`, a number of `a`'s type, joins each output's elements."""


def reduce(
    arrays: Arrays, a: Any, request: Request, initial: Any, companion: Companion | None = None
) -> Any:
    """As NumPy would, but with all of the native library's accuracy."""
    source = dtype_name(a.dtype)
    wanted = result_dtype(request, source, companion)
    try:
        native_dtype(request, source, companion)
    except ResultTypeError:
        fill = None if companion is None else companion.fill
        has_products = companion is not None and companion.is_operand
        if is_float(wanted) and (
            initial is not None or fill is not None or has_products or _may_wrap(request.op, a)
        ):
            a = arrays.astype(a, "float64")
        else:
            # Integers wrap alike in every width, but a bool is not the low bit of a number.
            a = arrays.astype(a, "bool") if wanted == "bool" else a
            request = request._replace(dtype=None)
            if fill is None and request.op == "mean" and not is_float(wanted):
                # Each library has its own integer for NaN.
                fill = 0
            if companion is not None and fill is not None:
                natural = Reduction(*request).result_dtype(dtype_name(a.dtype))
                companion = companion._replace(fill=_carried(fill, natural, wanted))
    if initial is None:
        result = arrays.run(a, request, None, companion)
    else:
        result = _run_from(as_element(initial, wanted), arrays, a, request, companion)
    return arrays.astype(result, wanted)


def result_dtype(request: Request, source: str, companion: Companion | None) -> str:
    """The type that `reduce` gives for elements of type `source`."""
    if request.dtype in COMPLEX:
        raise TypeError(f"{request.op} of {source} cannot give {request.dtype}: the input is real")
    try:
        return native_dtype(request, source, companion)
    except ResultTypeError:
        wanted = request.dtype
        natural = native_dtype(request._replace(dtype=None), source, companion)
        if companion is not None and companion.is_operand:
            # A bool would need both inputs converted, and a weighted mean may be NaN.
            is_total = not is_float(natural) and wanted != "bool"
        else:
            # NumPy's integer mean is an integer total, divided.
            is_total = not is_float(source) and (not is_float(natural) or request.op == "mean")
        # Only an integer total changes type.
        if wanted is None or not is_total or (is_float(wanted) and wanted not in FLOATS):
            raise
        return wanted


def _may_wrap(op: str, a: Any) -> bool:
    """Whether the total of integers `a` might not fit in 64 bits. A size may be NaN, if unknown."""
    bound = math.prod(a.shape) * 256 ** np.dtype(dtype_name(a.dtype)).itemsize
    return not (op in ("sum", "l1") and bound < 2**63)


def _carried(fill: float, natural: str, wanted: str) -> Any:
    """The number of type `natural` that becomes `fill` in the integer type `wanted`."""
    check_fill(fill, wanted)
    carried = np.array(int(fill), wanted).astype(natural).item()
    if is_float(natural) and carried != fill:
        raise ValueError(f"a mean is worked out in {natural}, which cannot hold the fill {fill}")
    return carried


def as_element(initial: Any, dtype: str) -> Any:
    """`initial` as NumPy takes it: truncated to an integer type, and refused if out of range."""
    value = np.asarray(initial, "float32" if dtype == "bfloat16" else dtype)
    if value.ndim:
        raise ValueError(f"initial must be a number, not an array of shape {value.shape}")
    return value.item()


def _run_from(
    initial: Any, arrays: Arrays, a: Any, request: Request, mask: Companion | None
) -> Any:
    """`initial` is one more element of each output, so a sum is still rounded only once."""
    if initial == _IDENTITIES.get(request.op):
        return arrays.run(a, request, None, mask)
    if request.op in _IDENTITIES and math.isnan(initial):
        # In NumPy it is the start of the total, which nansum does not skip.
        request = request._replace(skip_nan=False)
    source = dtype_name(a.dtype)
    result = Reduction(*request).result_dtype(source)
    is_exact = request.op not in _IDENTITIES or not is_float(result)
    if is_exact and (mask is not None or math.prod(a.shape) > 0):
        if mask is not None and request.op not in _IDENTITIES:
            # The extreme of nothing must not outdo it.
            mask = mask._replace(fill=as_fill(initial))
        # Nothing is lost by reducing first, and then only the result is copied.
        a = arrays.run(a, request._replace(keepdims=True), None, mask)
    if is_exact or source == result:
        common = result
        initial = initial if is_float(result) else np.array(initial).astype(result).item()
    else:
        common = "float64" if "float64" in (source, result) else "float32"
    a = arrays.astype(a, common)
    if mask is not None and not is_exact:
        # The input is about to be copied anyway. This first raises what a masked call would.
        mask.resolve(request, a.shape, source)
        identities = arrays.library.full_like(a, _IDENTITIES[request.op])
        a = arrays.library.where(arrays.astype(mask.array, "bool"), a, identities)
    return arrays.run(a, request._replace(dtype=result), initial)
