"""The functions of `warpfold.many`."""

from collections.abc import Iterable
from typing import Any, Protocol

from . import _kinds
from ._functions import CATALOG


class Many(Protocol):
    def __call__(self, tensors: Iterable[Any], each: bool = False) -> Any: ...


def function(name: str) -> Many:
    op, skip_nan, *_ = CATALOG[name]

    def many(tensors: Iterable[Any], each: bool = False) -> Any:
        return _kinds.reduce_list(list(tensors), op, skip_nan, None, bool(each))

    many.__name__ = many.__qualname__ = name
    # `torch.compile` keeps only a few graphs for each code object, and closures share theirs.
    many.__code__ = many.__code__.replace(co_name=name)
    many.__module__ = "warpfold.many"
    many.__doc__ = f"`warpfold.{name}` of all the elements of `tensors`, or of `each` tensor."
    return many
