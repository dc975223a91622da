"""The keywords that cut an axis into segments or groups."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, SupportsIndex, TypedDict

import numpy as np

from ._native import Array, Grouped
from ._request import Request, dtype_name

NEEDS_NUMBER = (
    "by= needs groups= here: the size of the result depends on the greatest id, which cannot be "
    "read while a call is traced, batched or captured"
)
# The native library's limit, which is checked here too, before a result is allocated.
_MOST = 2**32 - 3


class Grouping(TypedDict, total=False):
    """Every function takes these."""

    offsets: Any
    by: Any
    groups: SupportsIndex | None
    fill: Any


_KEYWORDS = tuple(Grouping.__annotations__)


class Groups(NamedTuple):
    """How the one axis of a request is cut up. Such a request keeps that axis."""

    # The ids or the offsets.
    indices: Any
    by_ids: bool
    # How many groups the caller has said that there are. It may be a symbol.
    n: Any
    fill: int | float | None

    @property
    def number(self) -> Any:
        """How many groups there are, once ids have been counted."""
        return self.n if self.by_ids else self.indices.shape[0] - 1

    @property
    def name(self) -> str:
        return "ids" if self.by_ids else "offsets"

    def cut(self, values: Array, indices: Array) -> Grouped:
        """The input of a native reduction, from the borrowed arrays."""
        return Grouped(values, indices, self.by_ids, self.n, self.fill)

    def check_type(self) -> None:
        """Raises what the native library would, without reading the indices."""
        dtype, shape = dtype_name(self.indices.dtype), tuple(self.indices.shape)
        if not dtype.startswith(("int", "uint")):
            raise ValueError(f"the {self.name} must be integers, not {dtype}")
        if len(shape) != 1:
            raise ValueError(f"the {self.name} must be a vector, not of shape {shape}")

    def check_length(self, axis: int, rows: Any) -> None:
        """As `check_type`. An extent that is a symbol, or unknown, passes."""
        if not isinstance(length := self.indices.shape[0], int):
            return
        if self.by_ids:
            if isinstance(rows, int) and rows != length:
                raise ValueError(f"the ids number {length}, but axis {axis} has length {rows}")
        elif length == 0:
            raise ValueError("the offsets are empty, but n segments need n + 1")
        elif isinstance(self.n, int) and self.n != length - 1:
            raise ValueError(f"the offsets bound {length - 1} segments, not {self.n}")

    def counted(self, greatest: int) -> "Groups":
        return self._replace(n=_number(max(greatest + 1, 0)))


def parse(grouping: Mapping[str, Any], initial: Any) -> Groups | None:
    """What a function's other keywords ask for. Dynamo follows this."""
    for keyword in grouping:
        if keyword not in _KEYWORDS:
            raise TypeError(f"got an unexpected keyword argument '{keyword}'")
    offsets, by = grouping.get("offsets"), grouping.get("by")
    n, fill = grouping.get("groups"), grouping.get("fill")
    if by is None and offsets is None:
        if n is None and fill is None:
            return None
        raise ValueError(f"{'fill' if n is None else 'groups'}= needs by= or offsets=")
    if by is not None and offsets is not None:
        raise ValueError("by= and offsets= are two ways to make groups: give only one")
    if initial is not None:
        raise ValueError("initial= cannot be combined with by= or offsets=: see fill=")
    return Groups(offsets if by is None else by, by is not None, _number(n), _fill(fill))


def is_empty_list(indices: Any) -> bool:
    """NumPy and PyTorch would make floats of one."""
    return isinstance(indices, (list, tuple, range)) and not indices


def _number(n: Any) -> Any:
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


def _fill(fill: Any) -> int | float | None:
    if fill is None:
        return None
    if not isinstance(fill, (int, float)):
        value = fill if hasattr(fill, "item") else np.asarray(fill)
        if value.ndim or not isinstance(value.item(), int | float):
            raise TypeError(f"fill must be a real number, not {fill!r}")
        fill = value.item()
    if isinstance(fill, int) and not -(2**63) <= fill < 2**64:
        raise ValueError("an integer fill must fit in 64 bits: give a larger one as a float")
    return int(fill) if isinstance(fill, int) else float(fill)


def resolve(request: Request, shape: Sequence[Any], source: str, groups: Groups | None) -> Request:
    """As `Request.resolve`, with or without groups."""
    if groups is None:
        return request.resolve(shape, source)
    ones = (1,) * len(shape)
    resolved = request._replace(keepdims=True).resolve(ones, source)
    axis = grouped_axis(resolved, len(shape))
    groups.check_type()
    groups.check_length(axis, shape[axis])
    if groups.fill is not None:
        check_fill(groups.fill, str(resolved.dtype))
    return resolved


def grouped_axis(request: Request, rank: int) -> int:
    if len(axes := request.resolved_axes(rank)) != 1:
        raise ValueError(
            f"groups lie along exactly one axis, not {len(axes)}: name one of the tensor's {rank}"
        )
    return axes[0]


def check_fill(fill: float, dtype: str) -> None:
    """A float result rounds `fill`, and any other must hold it."""
    if "float" in dtype:
        return
    least, greatest = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not (least <= fill <= greatest and fill == int(fill)):
        raise ValueError(f"a result of {dtype} cannot hold the fill {fill}")


def result_shape(request: Request, shape: Sequence[Any], groups: Groups | None) -> tuple[Any, ...]:
    """As `Request.result_shape`, with or without groups."""
    return request.result_shape(shape, 1 if groups is None else groups.number)
