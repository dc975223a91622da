"""NumPy arrays, and whatever NumPy can make one of."""

from typing import Any

import numpy as np

from .._groups import Groups
from .._native import Array, List, Reduction, dtype_named
from .._request import Arguments, Request
from . import indices
from .host import as_array
from .kind import NumPyLike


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
    def reduce(self, a: Any, arguments: Arguments, groups: Groups | None = None) -> Any:
        reduction = Reduction(*arguments)
        if groups is None:
            return reduction.run_to_numpy(borrow(a, reduction))
        source = groups.cut(borrow(a, reduction), borrow(groups.indices, reduction))
        return reduction.run_to_numpy(source)

    def reduce_with_conversions(
        self, a: Any, request: Request, initial: Any, groups: Groups | None = None
    ) -> Any:
        return super().reduce_with_conversions(as_array(a), request, initial, groups)

    def reduce_list(self, arrays: list[Any], request: Request, each: bool) -> Any:
        reduction = Reduction(*request)
        return reduction.run_to_numpy(List([borrow(a, reduction) for a in arrays], each))

    def place(self, a: Any, request: Request, groups: Groups) -> Groups:
        return indices.on_host(groups)

    def astype(self, a: Any, dtype: str) -> Any:
        return a.astype(dtype_named(dtype), copy=False)

    def split(self, result: Any, fields: int) -> tuple[Any, ...]:
        return tuple(result.transpose(-1, *range(result.ndim - 1)))


KIND = NumPy(np)
