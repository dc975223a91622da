"""A second input, whose elements pair with the first's: a mask, weights, or the other operand."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ._fill import Fill, check_fill
from ._native import Array, Joined, Reduction
from ._request import COMPLEX, Request, dtype_name, sample

# The role that each keyword gives to its array. `b` is the positional argument of `dot` and its like.
ROLES = {"where": "mask", "weights": "weights", "b": "other"}


class Second(NamedTuple):
    """See `_companions.Companion`."""

    array: Any
    role: str
    # For a mask.
    fill: Fill = None
    # For a distance.
    ord: float = 2.0

    @property
    def keyword(self) -> str:
        return next(keyword for keyword, role in ROLES.items() if role == self.role)

    @property
    def name(self) -> str:
        return f"values of {self.keyword}="

    @property
    def is_operand(self) -> bool:
        return self.role != "mask"

    @property
    def is_uncounted(self) -> bool:
        return False

    def keywords(self) -> dict[str, Any]:
        norm = {} if self.ord == 2 else {"ord": self.ord}
        return {self.keyword: self.array, "fill": self.fill, **norm}

    def join(self, values: Array, second: Array) -> Joined:
        return Joined(values, second, self.role, self.fill, ord=self.ord)

    def native_dtype(self, request: Request, source: str) -> str:
        if (second := dtype_name(self.array.dtype)) in COMPLEX:
            raise TypeError(f"{self.keyword}= of {second} is not supported: it must be real")
        return Reduction(*request).paired_dtype(source, self.role, second)

    def resolve(self, request: Request, shape: Sequence[Any], source: str) -> Request:
        rank, dtype = len(self.common_shape(shape)), self.native_dtype(request, source)
        check_fill(self.fill, dtype)
        # Whatever else is wrong shows on one element.
        pair = self._replace(fill=None).join(sample((1,) * rank), sample((), np.bool_))
        Reduction(*request._replace(dtype=None)).run_and_wait(pair)
        return request.spelled_out(rank, dtype)

    def result_shape(self, request: Request, shape: Sequence[Any]) -> tuple[Any, ...]:
        return request.result_shape(self.common_shape(shape))

    def common_shape(self, shape: Sequence[Any]) -> tuple[Any, ...]:
        """What it and an input of `shape` are broadcast to."""
        return common_shape(self.role, tuple(shape), tuple(self.array.shape))


def common_shape(role: str, first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    """As the native library finds it, but that an extent which is a symbol, or unknown, passes."""
    rank, is_symmetric = max(len(first), len(second)), role == "other"
    pairs = list(zip(_padded(first, rank), _padded(second, rank), strict=True))
    common = tuple(m if is_symmetric and is_one(n) else n for n, m in pairs)
    clashes = any(
        isinstance(n, int) and isinstance(m, int) and m not in (1, n)
        for n, (_, m) in zip(common, pairs, strict=True)
    )
    if is_symmetric and clashes:
        raise ValueError(f"shapes {list(first)} and {list(second)} cannot be broadcast together")
    if not is_symmetric and (clashes or rank > len(first)):
        what = "a mask" if role == "mask" else role
        raise ValueError(
            f"{what} of shape {list(second)} cannot be broadcast to the input's, {list(first)}"
        )
    return common


def is_one(extent: Any) -> bool:
    """To compare one of PyTorch's symbols would fix something about it."""
    return isinstance(extent, int) and extent == 1


def with_rank(a: Any, rank: int) -> Any:
    """`a`, with axes of length 1 in front."""
    return a if a.ndim == rank else a[(None,) * (rank - a.ndim)]


def batch_first(
    library: Any, role: str, arrays: Sequence[Any], batch_axes: Sequence[int | None]
) -> tuple[Any, Any]:
    """For `vmap`: both inputs with one rank, and the batch along their first axis. That has length
    1 in one that is not batched."""
    a, b = (
        each[None] if axis is None else library.moveaxis(each, axis, 0)
        for each, axis in zip(arrays, batch_axes, strict=False)
    )
    rank = 1 + len(common_shape(role, tuple(a.shape[1:]), tuple(b.shape[1:])))
    a, b = (each[(slice(None), *(None,) * (rank - each.ndim))] for each in (a, b))
    return a, b


def _padded(shape: tuple[Any, ...], rank: int) -> tuple[Any, ...]:
    return (1,) * (rank - len(shape)) + shape
