"""NumPy arrays, and whatever NumPy can make one of."""

from typing import Any

import numpy as np

from .._companions import Companion
from .._native import Array, Joined, List, Reduction, dtype_named
from .._request import Arguments, Request
from .._second import Second
from . import placement
from .host import as_array
from .kind import NumPyLike

# A mask is only tested for zero, as the elements of this op are, so its bytes need no check.
_TEST = Reduction("any", False, None, False, None, 0, False)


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


def borrow_companion(companion: Companion, reduction: Reduction) -> Array:
    is_mask = isinstance(companion, Second) and companion.role == "mask"
    return borrow(companion.array, _TEST if is_mask else reduction)


def borrow_with(a: Any, reduction: Reduction, companion: Companion | None) -> Array | Joined:
    """The native input."""
    if companion is None:
        return borrow(a, reduction)
    return companion.join(borrow(a, reduction), borrow_companion(companion, reduction))


class NumPy(NumPyLike):
    def reduce(self, a: Any, arguments: Arguments, companion: Companion | None = None) -> Any:
        reduction = Reduction(*arguments)
        if companion is None:
            return reduction.run_to_numpy(borrow(a, reduction))
        return reduction.run_to_numpy(borrow_with(a, reduction, companion))

    def reduce_with_conversions(
        self, a: Any, request: Request, initial: Any, companion: Companion | None = None
    ) -> Any:
        return super().reduce_with_conversions(as_array(a), request, initial, companion)

    def reduce_list(self, arrays: list[Any], request: Request, each: bool) -> Any:
        reduction = Reduction(*request)
        return reduction.run_to_numpy(List([borrow(a, reduction) for a in arrays], each))

    def place(self, a: Any, request: Request, companion: Companion) -> Companion:
        return placement.on_host(companion)

    def astype(self, a: Any, dtype: str) -> Any:
        return a.astype(dtype_named(dtype), copy=False)

    def split(self, result: Any, fields: int) -> tuple[Any, ...]:
        return tuple(result.transpose(-1, *range(result.ndim - 1)))


KIND = NumPy(np)
