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
    if getattr(q, "requires_grad", False):
        raise TypeError("a quantile has no derivative against q: detach it")
    q = q.tolist() if hasattr(q, "tolist") else q
    if not isinstance(q, (list, tuple, range)):
        return Ranks(float(q), method, bool(absolute)), ()
    shape: tuple[int, ...] = (len(q),)
    if not all(isinstance(each, (int, float)) for each in q):
        grid = np.asarray(q, float)
        q, shape = grid.ravel().tolist(), grid.shape
    return Ranks(tuple(float(each) for each in q), method, bool(absolute)), shape


def one_at_a_time(library: Any, ranks: Ranks, select: Callable[[Ranks], Any]) -> Any:
    """The result for `ranks`, where `select` takes only one quantile: a framework's operator does,
    so that it has the shapes, and so the rules, of any other reduction."""
    q, method, absolute = ranks
    if not isinstance(q, tuple):
        return select(ranks)
    if not q:
        return select(Ranks(0.5, method, absolute))[None][:0]
    return library.stack([select(Ranks(each, method, absolute)) for each in q])
