"""What the engine needs to know about one library's arrays."""

import math
from abc import ABC, abstractmethod
from typing import Any

from .. import _conversions
from .._request import Arguments, Request


class Kind(ABC):
    @abstractmethod
    def reduce(self, a: Any, arguments: Arguments) -> Any:
        """The native reduction, as an array of the same library, or as a tuple of its fields."""

    @abstractmethod
    def reduce_with_conversions(self, a: Any, request: Request, initial: Any) -> Any:
        """For what the native library cannot give by itself; see `_conversions`."""

    def split(self, result: Any, fields: int) -> tuple[Any, ...]:
        """The fields of a fused op, which lie along the result's last axis unless it is a tuple."""
        if isinstance(result, tuple):
            return result
        return tuple(result[..., field] for field in range(fields))


class NumPyLike(Kind):
    """A kind whose library has NumPy's functions, which makes it `_conversions.Arrays`."""

    def __init__(self, library: Any) -> None:
        self.library = library

    def reduce_with_conversions(self, a: Any, request: Request, initial: Any) -> Any:
        return _conversions.reduce(self, a, request, initial)

    def astype(self, a: Any, dtype: str) -> Any:
        return a.astype(dtype, copy=False)

    def full_like(self, a: Any, value: Any, shape: tuple[int, ...]) -> Any:
        return self.library.full_like(a, a.dtype.type(value), shape=shape)

    def run(self, a: Any, request: Request, extra: Any = None) -> Any:
        if extra is None:
            return self.reduce(a, request)
        axes = request.resolved_axes(a.ndim)
        kept = [extent for axis, extent in enumerate(a.shape) if axis not in axes]
        rows = self.library.moveaxis(a, axes, tuple(range(len(kept), a.ndim)))
        rows = rows.reshape((*kept, math.prod(a.shape[axis] for axis in axes)))
        rows = self.library.concatenate([rows, self.full_like(rows, extra, (*kept, 1))], axis=-1)
        result = self.reduce(rows, request._replace(axis=-1, keepdims=False))
        if request.keepdims and axes:
            return result.reshape([1 if axis in axes else n for axis, n in enumerate(a.shape)])
        return result
