"""Ids or offsets, which cut an axis into groups or segments."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from ._fill import Fill, check_fill
from ._native import Array, Joined, Reduction
from ._request import Request, dtype_name

NEEDS_NUMBER = (
    "by= needs groups= here: the size of the result depends on the greatest id, which cannot be "
    "read while a call is traced, batched or captured"
)
# The native library's limit, which is checked here too, before a result is allocated.
_MOST = 2**32 - 3


class Groups(NamedTuple):
    """How the one axis of a request is cut up. Such a request keeps that axis. See
    `_companions.Companion`."""

    # The ids or the offsets.
    array: Any
    by_ids: bool
    # How many groups the caller has said that there are. It may be a symbol.
    n: Any
    fill: Fill

    @property
    def number(self) -> Any:
        """How many groups there are, once ids have been counted."""
        return self.n if self.by_ids else self.array.shape[0] - 1

    @property
    def name(self) -> str:
        return "ids" if self.by_ids else "offsets"

    @property
    def is_operand(self) -> bool:
        return False

    @property
    def is_uncounted(self) -> bool:
        return self.by_ids and self.n is None

    def keywords(self) -> dict[str, Any]:
        return {"by" if self.by_ids else "offsets": self.array, "groups": self.n, "fill": self.fill}

    def join(self, values: Array, indices: Array) -> Joined:
        return Joined(values, indices, self.name, self.fill, count=self.n)

    def native_dtype(self, request: Request, source: str) -> str:
        return Reduction(*request).result_dtype(source)

    def resolve(self, request: Request, shape: Sequence[Any], source: str) -> Request:
        resolved = request._replace(keepdims=True).resolve((1,) * len(shape), source)
        axis = grouped_axis(resolved, len(shape))
        self.check_type()
        self.check_length(axis, shape[axis])
        check_fill(self.fill, str(resolved.dtype))
        return resolved

    def result_shape(self, request: Request, shape: Sequence[Any]) -> tuple[Any, ...]:
        return request.result_shape(shape, self.number)

    def check_type(self) -> None:
        """Raises what the native library would, without reading the indices."""
        dtype, shape = dtype_name(self.array.dtype), tuple(self.array.shape)
        if not dtype.startswith(("int", "uint")):
            raise ValueError(f"the {self.name} must be integers, not {dtype}")
        if len(shape) != 1:
            raise ValueError(f"the {self.name} must be a vector, not of shape {shape}")

    def check_length(self, axis: int, rows: Any) -> None:
        """As `check_type`. An extent that is a symbol, or unknown, passes."""
        if not isinstance(length := self.array.shape[0], int):
            return
        if self.by_ids:
            if isinstance(rows, int) and rows != length:
                raise ValueError(f"the ids number {length}, but axis {axis} has length {rows}")
        elif length == 0:
            raise ValueError("the offsets are empty, but n segments need n + 1")
        elif isinstance(self.n, int) and self.n != length - 1:
            raise ValueError(f"the offsets bound {length - 1} segments, not {self.n}")

    def counted(self, greatest: int) -> "Groups":
        return self._replace(n=as_count(max(greatest + 1, 0)))


def is_empty_list(indices: Any) -> bool:
    """NumPy and PyTorch would make floats of one."""
    return isinstance(indices, (list, tuple, range)) and not indices


def as_count(n: Any) -> Any:
    """The value of `groups=`, checked."""
    # To look at one of PyTorch's symbols would fix its value.
    if n is None or type(n).__name__ == "SymInt":
        return n
    if not isinstance(n, int):
        if not hasattr(n, "__index__"):
            raise TypeError(f"groups must be an integer, not {type(n).__name__}")
        n = operator.index(n)
    if n < 0:
        raise ValueError(f"groups cannot be negative, but is {n}")
    if n > _MOST:
        raise ValueError(f"there would be {n} groups, and the limit is {_MOST}")
    return n


def grouped_axis(request: Request, rank: int) -> int:
    if len(axes := request.resolved_axes(rank)) != 1:
        raise ValueError(
            f"groups lie along exactly one axis, not {len(axes)}: name one of the tensor's {rank}"
        )
    return axes[0]
