"""What the engine needs to know about one library's arrays."""

import math
from abc import ABC, abstractmethod
from typing import Any

from .. import _complex
from .._companions import Companion
from .._groups import NEEDS_NUMBER, Groups
from .._native import Reduction
from .._request import Arguments, Request, dtype_name
from . import placement


class Kind(ABC):
    @abstractmethod
    def reduce(self, a: Any, arguments: Arguments, companion: Companion | None = None) -> Any:
        """The native reduction, as an array of the same library, or as a tuple of its fields.
        `companion` has been through `place`."""

    @abstractmethod
    def reduce_with_conversions(
        self, a: Any, request: Request, initial: Any, companion: Companion | None = None
    ) -> Any:
        """For what the native library cannot give by itself; see `_conversions` and `_complex`."""

    @abstractmethod
    def reduce_list(self, arrays: list[Any], request: Request, each: bool) -> Any:
        """The native reduction of all of `arrays` together, or of `each`."""

    @abstractmethod
    def place(self, a: Any, request: Request, companion: Companion) -> Companion:
        """`companion`, with its array on the device of `a`, and ids counted."""

    def split(self, result: Any, fields: int) -> tuple[Any, ...]:
        """The fields of a fused op, which lie along the result's last axis unless it is a tuple."""
        if isinstance(result, tuple):
            return result
        return tuple(result[..., field] for field in range(fields))


class NumPyLike(Kind):
    """A kind whose library has NumPy's functions, which makes it `_complex.Arrays`."""

    def __init__(self, library: Any) -> None:
        self.library = library

    def reduce_with_conversions(
        self, a: Any, request: Request, initial: Any, companion: Companion | None = None
    ) -> Any:
        return _complex.reduce(self, a, request, initial, companion)

    def reduce_list(self, arrays: list[Any], request: Request, each: bool) -> Any:
        """By the plain op, which a framework can differentiate and compile."""
        types = [dtype_name(a.dtype) for a in arrays]
        common = Reduction(*request._replace(op="max", dtype=None)).list_dtype(types)
        arrays = [self.astype(a, common) for a in arrays]
        if each:
            return self.library.stack([self.reduce(a, request) for a in arrays])
        return self.reduce(self.library.concatenate([a.reshape(-1) for a in arrays]), request)

    def place(self, a: Any, request: Request, companion: Companion) -> Companion:
        if not self.is_beside(companion.array, a):
            companion = placement.on_host(companion)
            placement.check(companion, request, a.shape)
            return companion._replace(array=self.move(companion, a))
        if not (isinstance(companion, Groups) and companion.is_uncounted):
            return companion
        companion.check_type()
        if not self.can_read(ids := companion.array):
            raise ValueError(NEEDS_NUMBER)
        greatest = ("max", False, None, False, None, 0, False)
        return companion.counted(self.reduce(ids, greatest).item() if len(ids) else -1)

    def is_beside(self, other: Any, a: Any) -> bool:
        """Whether `other` is of this kind, and on the device of `a`."""
        return False

    def can_read(self, a: Any) -> bool:
        """Whether the host can have the values of `a`, if it waits."""
        return True

    def move(self, companion: Companion, a: Any) -> Any:
        """The NumPy array of `companion`, on the device of `a`."""
        return self.from_host(placement.dense(companion.array), a)

    def from_host(self, array: Any, a: Any) -> Any:
        """A dense NumPy array, on the device of `a`."""
        return self.library.asarray(array)

    def astype(self, a: Any, dtype: str) -> Any:
        return a.astype(dtype, copy=False)

    def to_parts(self, a: Any) -> Any:
        # A new axis is contiguous, whatever the strides of the others.
        return a[..., None].view(f"{a.dtype.byteorder}f{a.itemsize // 2}")

    def from_parts(self, parts: Any) -> Any:
        return parts.view(f"c{2 * parts.itemsize}")[..., 0][()]

    def full_like(self, a: Any, value: Any, shape: tuple[int, ...]) -> Any:
        return self.library.full_like(a, a.dtype.type(value), shape=shape)

    def run(
        self, a: Any, request: Request, extra: Any = None, companion: Companion | None = None
    ) -> Any:
        if extra is None:
            return self.reduce(a, request, companion)
        axes = request.resolved_axes(a.ndim)
        kept = [extent for axis, extent in enumerate(a.shape) if axis not in axes]
        rows = self.library.moveaxis(a, axes, tuple(range(len(kept), a.ndim)))
        rows = rows.reshape((*kept, math.prod(a.shape[axis] for axis in axes)))
        rows = self.library.concatenate([rows, self.full_like(rows, extra, (*kept, 1))], axis=-1)
        result = self.reduce(rows, request._replace(axis=-1, keepdims=False))
        if request.keepdims and axes:
            return result.reshape([1 if axis in axes else n for axis, n in enumerate(a.shape)])
        return result
