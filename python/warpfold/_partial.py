"""Reducing an array that comes in parts."""

import copy
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _native
from ._companions import common_shape, parse
from ._functions import CATALOG
from ._kinds import placement
from ._kinds.host import as_array, unmask
from ._kinds.numpy import KIND, borrow_with
from ._request import Axis, dtype_name, is_complex
from ._signatures import Stats


class Partial:
    """What a reduction has learned from one part of a NumPy array. It never changes.

        >>> import numpy, warpfold
        >>> first = warpfold.Partial("sum", numpy.array([1e30, 1.0]))
        >>> second = warpfold.Partial("sum", numpy.array([-1e30]))
        >>> float(first.merge(second).finish())
        1.0

    `op` is one of the package's functions, or its name. The parts must have one element type, and
    differ in shape only along `axis`. An arg op also needs the index of each part's first element,
    `origin`, and the `shape` of the whole. `where`, `weights` and `b`, the second array of `dot` and
    its like, go with this part. A pickled partial loads in the same release of warpfold.
    """

    def __init__(
        self,
        op: str | Callable[..., Any],
        a: Any,
        axis: Axis = None,
        *,
        dtype: Any = None,
        keepdims: bool = False,
        ddof: float = 0,
        last_index: bool = False,
        where: Any = None,
        fill: Any = None,
        weights: Any = None,
        b: Any = None,
        ord: float = 2,
        origin: Sequence[int] | None = None,
        shape: Sequence[int] | None = None,
    ) -> None:
        self._name = _name_of(op)
        native_op, skip_nan, *_ = CATALOG[self._name]
        if (origin is None) != (shape is None):
            raise ValueError("origin and shape place a part together: give both or neither")
        keywords = {"where": where, "fill": fill, "weights": weights}
        keywords |= ({} if b is None else {"b": b}) | ({} if ord == 2 else {"ord": ord})
        if isinstance(a, np.ma.MaskedArray):
            a, keywords = unmask(a.data, np.ma.getmask(a), keywords)
        if (second := parse(native_op, keywords, None)) is not None:
            second = placement.on_host(second)
        a, dtype = as_array(a), None if dtype is None else dtype_name(dtype)
        if is_complex(a):
            raise TypeError(f"a Partial for {self._name} of {a.dtype.name} is not supported")
        reduction = _native.Reduction(native_op, skip_nan, axis, keepdims, dtype, ddof, last_index)
        if origin is None or shape is None:
            shape = common_shape(a.shape, second)
            origin = [0] * len(shape)
        if any(index < 0 for index in (*origin, *shape)):
            raise ValueError(f"origin {tuple(origin)} and shape {tuple(shape)} cannot be negative")
        self._state = _native.Partial.of(
            reduction, borrow_with(a, reduction, second), origin, shape
        )

    def merge(self, *others: "Partial") -> "Partial":
        """A new partial, for this one's elements and those of the `others`, in any order."""
        for other in others:
            if not isinstance(other, Partial):
                raise TypeError(f"only a Partial can be merged, not {type(other).__name__}")
        merged = copy.copy(self)
        merged._state = self._state.merge([other._state for other in others])
        return merged

    def finish(self) -> Any:
        """What the function gives for all the elements seen so far."""
        result, fields = self._state.finish(), CATALOG[self._name].fields
        if self._name == "stats":
            return Stats(*KIND.split(result, fields))
        return KIND.split(result, fields) if fields else result

    def __repr__(self) -> str:
        return repr(self._state)

    def __sizeof__(self) -> int:
        return sys.getsizeof(self._state)


def _name_of(op: str | Callable[..., Any]) -> str:
    is_ours = getattr(op, "__module__", None) in ("warpfold", "warpfold.dask")
    name = op if isinstance(op, str) else op.__name__ if is_ours else None
    if name not in CATALOG:
        raise ValueError(f"{op!r} is not one of warpfold's functions: {', '.join(CATALOG)}")
    return name


Partial.__module__ = "warpfold"
