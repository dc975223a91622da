"""The engine for arrays in memory. Each library's arrays are a kind, with a module here."""

import importlib
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._companions import parse
from .._native import ComplexError, ResultTypeError
from .._request import Arguments, Request
from .._second import Second
from . import dlpack, numpy, placement
from .host import as_array, unmask
from .kind import Kind, NumPyLike

# Each is imported with the first of its arrays, so that warpfold imports no library by itself.
_ARRAY_CLASSES = {"torch": "Tensor", "cupy": "ndarray", "jax": "Array"}

_kinds: dict[type, Kind] = {}


def reduce(
    a: Any, arguments: Arguments, fields: int, initial: Any, keywords: Mapping[str, Any]
) -> Any:
    """See `_functions.Engine`."""
    # This comes first, because compiled code would be thrown away whenever `_kinds` grew.
    if hasattr(a, "requires_grad") and _is_in_dynamo(a):
        from .._torch import dynamo

        return dynamo.reduce(a, arguments, fields, initial, keywords)
    if (kind := _kinds.get(type(a))) is None:
        if isinstance(a, np.ma.MaskedArray):
            a, keywords = unmask(a.data, np.ma.getmask(a), keywords)
        kind = _kind_of(a)
    if companion := parse(arguments[0], keywords, initial) if keywords else None:
        if kind is numpy.KIND and isinstance(companion, Second):
            kind, a = _follow(a, companion.array)
        companion = kind.place(a, Request(*arguments), companion)
    if initial is None:
        try:
            result = kind.reduce(a, arguments, companion)
            return kind.split(result, fields) if fields else result
        except ResultTypeError:
            if fields:
                raise
        except ComplexError:
            # To ask about the type first would slow every real call.
            pass
    return kind.reduce_with_conversions(a, Request(*arguments), initial, companion)


def reduce_list(arrays: list[Any], op: str, skip_nan: bool, dtype: str | None, each: bool) -> Any:
    """`op` of all the elements of `arrays`, or of `each`. An empty list counts as NumPy's."""
    if arrays and hasattr(arrays[0], "requires_grad") and _is_in_dynamo(arrays[0]):
        from .._torch import dynamo

        return dynamo.reduce_list(arrays, op, skip_nan, dtype, each)
    examples = dict(zip(map(type, arrays), arrays, strict=True)).values()
    kinds = {_kind_of(a) for a in examples} or {numpy.KIND}
    if len(kinds) > 1:
        names = " and ".join(f"{type(a).__module__}.{type(a).__name__}" for a in examples)
        raise TypeError(f"the arrays of a list must be of one library, not {names}")
    request = Request(op, skip_nan, None, False, dtype, 0, False)
    try:
        return kinds.pop().reduce_list(arrays, request, each)
    except ComplexError as error:
        raise TypeError(f"{op} of a list: {error}") from None


def _follow(a: Any, second: Any) -> tuple[Kind, Any]:
    """The kind of a call whose first input is NumPy's, and that input for it. It moves to the
    second's library, where that may need a derivative, or be on a GPU."""
    kind = _kind_of(second)
    if kind is numpy.KIND or not isinstance(kind, NumPyLike):
        return numpy.KIND, a
    return kind, kind.from_host(placement.dense(as_array(a)), second)


def _is_in_dynamo(a: Any) -> bool:
    torch = sys.modules.get("torch")
    return (
        torch is not None and torch.compiler.is_dynamo_compiling() and isinstance(a, torch.Tensor)
    )


def _kind_of(a: Any) -> Kind:
    if type(a) not in _kinds:
        if isinstance(a, np.ma.MaskedArray):
            # It stays unknown, so that `reduce` looks for its mask at no cost to other arrays.
            return numpy.KIND
        _kinds[type(a)] = _choose(a)
    return _kinds[type(a)]


def _choose(a: Any) -> Kind:
    def is_a(module: str, name: str) -> bool:
        return isinstance(a, getattr(sys.modules.get(module), name, ()))

    for module, name in _ARRAY_CLASSES.items():
        if is_a(module, name):
            kind: Kind = importlib.import_module(f"{__name__}.{module}").KIND
            return kind
    if is_a("dask.array", "Array"):
        raise TypeError("this would load the whole Dask array: use warpfold.dask")
    return numpy.KIND if is_a("numpy", "ndarray") or not hasattr(a, "__dlpack__") else dlpack.KIND
