"""The options of a median or of quantiles. Dynamo follows all of this."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

OPS = ("median", "quantile")
METHODS = ("linear", "lower", "higher", "nearest", "midpoint")


class Ranks(NamedTuple):
    # Those of a tuple lie along a new first axis.
    q: float | tuple[float, ...]
    method: str
    absolute: bool


def parse(q: Any, method: str, absolute: Any) -> tuple[Ranks, tuple[int, ...]]:
    """The options that a call's arguments stand for, and the shape of its `q`."""
    if method not in METHODS:
        raise ValueError(f"method {method!r} is not supported: use {', '.join(METHODS)}")
    numbers, shape = _flatten(q)
    return Ranks(numbers if shape else numbers[0], method, bool(absolute)), shape


def _flatten(q: Any) -> tuple[tuple[float, ...], tuple[int, ...]]:
    # First, since Dynamo cannot ask a number that it has made symbolic for attributes.
    if isinstance(q, (int, float)):
        return (float(q),), ()
    if isinstance(q, (list, tuple, range)):
        rows = [_flatten(each) for each in q]
        inner = rows[0][1] if rows else ()
        if any(shape != inner for _, shape in rows):
            raise ValueError("the rows of q differ in length")
        return tuple(each for numbers, _ in rows for each in numbers), (len(q), *inner)
    if getattr(q, "requires_grad", False):
        raise TypeError("a quantile has no derivative against q: detach it")
    if hasattr(q, "tolist"):
        return _flatten(q.tolist())[0], tuple(np.shape(q))
    if not hasattr(q, "__float__"):
        raise TypeError(f"q must be numbers, not {q!r}")
    return (float(q),), ()


def one_at_a_time(library: Any, ranks: Ranks, select: Callable[[Ranks], Any]) -> Any:
    """The result for `ranks`, where `select` takes only one quantile: a framework's operator does,
    so that it has the shapes, and so the rules, of any other reduction."""
    q, method, absolute = ranks
    if not isinstance(q, tuple):
        return select(ranks)
    if not q:
        return select(Ranks(0.5, method, absolute))[None][:0]
    return library.stack([select(Ranks(each, method, absolute)) for each in q])
