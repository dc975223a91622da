"""The engine for arrays in memory. Each library's arrays are a kind, with a module here."""

import importlib
import sys
from typing import Any

from .._native import ResultTypeError
from .._request import Arguments, Request
from . import dlpack, numpy
from .kind import Kind

# Each is imported with the first of its arrays, so that warpfold imports no library by itself.
_ARRAY_CLASSES = {"torch": "Tensor", "cupy": "ndarray", "jax": "Array"}

_kinds: dict[type, Kind] = {}


def reduce(a: Any, arguments: Arguments, fields: int, initial: Any = None) -> Any:
    """See `_functions.Engine`."""
    # This comes first, because compiled code would be thrown away whenever `_kinds` grew.
    if (
        hasattr(a, "requires_grad")
        and (torch := sys.modules.get("torch"))
        and torch.compiler.is_dynamo_compiling()
        and isinstance(a, torch.Tensor)
    ):
        from .._torch import dynamo

        return dynamo.reduce(a, arguments, fields, initial)
    if (kind := _kinds.get(type(a))) is None:
        kind = _kinds[type(a)] = _choose(a)
    if initial is None:
        try:
            result = kind.reduce(a, arguments)
            return kind.split(result, fields) if fields else result
        except ResultTypeError:
            if fields:
                raise
    return kind.reduce_with_conversions(a, Request(*arguments), initial)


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
