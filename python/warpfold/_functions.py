"""The public functions, defined once for arrays in memory and for Dask arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from . import _native, _ranks
from ._companions import Keywords
from ._request import COMPLEX, FLOATS, Arguments, Axis, Request, dtype_name, is_complex, is_float
from ._signatures import (
    All,
    Arg,
    Count,
    Distance,
    Dot,
    Max,
    Mean,
    MeanVar,
    Median,
    Quantile,
    Stats,
    Sum,
    Summary,
    Var,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Engine(Protocol):
    def __call__(
        self, a: Any, arguments: Arguments, fields: int, initial: Any, keywords: Mapping[str, Any]
    ) -> Any:
        """Reduces `a`. An op with any fields gives a tuple of them."""


def _result_type(a: Any, dtype: Any, out: Any) -> str | None:
    """The type to ask for. Without a `dtype`, the result loses nothing that `out` can hold."""
    if dtype is not None:
        return dtype_name(dtype)
    if out is None or not hasattr(out, "dtype"):
        return None
    if (name := dtype_name(out.dtype)) in FLOATS:
        return name
    if name == "object":
        return None
    if is_complex(a):
        return name if name in COMPLEX else "float64"
    holds_integers = name.startswith(("int", "uint", "bool"))
    has_floats = hasattr(a, "dtype") and is_float(dtype_name(a.dtype))
    return None if holds_integers and not has_floats else "float64"


def _dim(axis: Axis, dim: Axis) -> Axis:
    if axis is not None:
        raise ValueError("axis and dim are two names for one argument: give only one")
    return dim


def _ddof(ddof: float, correction: float | None) -> float:
    if correction is None:
        return ddof
    if ddof != 0:
        raise ValueError("ddof and correction are two names for one argument: give only one")
    return correction


def _deliver(result: Any, out: Any) -> Any:
    if out is None:
        return result
    if not hasattr(out, "shape"):
        raise TypeError(f"out must be an array, not {type(out).__name__}")
    if tuple(out.shape) != tuple(result.shape):
        raise ValueError(f"out has shape {tuple(out.shape)}, not {tuple(result.shape)}")
    out[...] = result
    return out


def _like_sum(engine: Engine, op: str, skip_nan: bool) -> Sum:
    def function(
        a: Any,
        axis: Axis = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        *,
        dim: Axis = None,
        keepdim: bool = False,
        **keywords: Unpack[Keywords],
    ) -> Any:
        axis = axis if dim is None else _dim(axis, dim)
        arguments = (op, skip_nan, axis, keepdims or keepdim, _result_type(a, dtype, out), 0, False)
        return _deliver(engine(a, arguments, 0, initial, keywords), out)

    return function


def _like_mean(engine: Engine, op: str, skip_nan: bool) -> Mean:
    def function(
        a: Any,
        axis: Axis = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        *,
        dim: Axis = None,
        keepdim: bool = False,
        **keywords: Unpack[Keywords],
    ) -> Any:
        axis = axis if dim is None else _dim(axis, dim)
        arguments = (op, skip_nan, axis, keepdims or keepdim, _result_type(a, dtype, out), 0, False)
        return _deliver(engine(a, arguments, 0, None, keywords), out)

    return function


def _like_max(engine: Engine, op: str, skip_nan: bool) -> Max:
    def function(
        a: Any,
        axis: Axis = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        *,
        dim: Axis = None,
        keepdim: bool = False,
        **keywords: Unpack[Keywords],
    ) -> Any:
        axis = axis if dim is None else _dim(axis, dim)
        arguments = (op, skip_nan, axis, keepdims or keepdim, None, 0, False)
        return _deliver(engine(a, arguments, 0, initial, keywords), out)

    return function


def _like_all(engine: Engine, op: str, skip_nan: bool) -> All:
    def function(
        a: Any,
        axis: Axis = None,
        out: Any = None,
        keepdims: bool = False,
        *,
        dim: Axis = None,
        keepdim: bool = False,
        **keywords: Unpack[Keywords],
    ) -> Any:
        axis = axis if dim is None else _dim(axis, dim)
        arguments = (op, skip_nan, axis, keepdims or keepdim, None, 0, False)
        return _deliver(engine(a, arguments, 0, None, keywords), out)

    return function


def _like_argmax(engine: Engine, op: str, skip_nan: bool) -> Arg:
    def function(
        a: Any,
        axis: Axis = None,
        out: Any = None,
        *,
        keepdims: bool = False,
        last_index: bool = False,
        dim: Axis = None,
        keepdim: bool = False,
        **keywords: Unpack[Keywords],
    ) -> Any:
        axis = axis if dim is None else _dim(axis, dim)
        arguments = (op, skip_nan, axis, keepdims or keepdim, None, 0, last_index)
        return _deliver(engine(a, arguments, 0, None, keywords), out)

    return function


def _like_var(engine: Engine, op: str, skip_nan: bool) -> Var:
    def function(
        a: Any,
        axis: Axis = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        correction: float | None = None,
        dim: Axis = None,
        keepdim: bool = False,
        **keywords: Unpack[Keywords],
    ) -> Any:
        axis = axis if dim is None else _dim(axis, dim)
        dtype, ddof = _result_type(a, dtype, out), _ddof(ddof, correction)
        arguments = (op, skip_nan, axis, keepdims or keepdim, dtype, ddof, False)
        return _deliver(engine(a, arguments, 0, None, keywords), out)

    return function


def _like_count(engine: Engine, op: str, skip_nan: bool, fields: int = 0) -> Count:
    def function(
        a: Any,
        axis: Axis = None,
        *,
        keepdims: bool = False,
        dim: Axis = None,
        keepdim: bool = False,
        **keywords: Unpack[Keywords],
    ) -> Any:
        axis = axis if dim is None else _dim(axis, dim)
        arguments = (op, skip_nan, axis, keepdims or keepdim, None, 0, False)
        return engine(a, arguments, fields, None, keywords)

    return function


def _meanvar(engine: Engine, op: str, skip_nan: bool) -> MeanVar:
    def function(
        a: Any,
        axis: Axis = None,
        dtype: Any = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        correction: float | None = None,
        dim: Axis = None,
        keepdim: bool = False,
        **keywords: Unpack[Keywords],
    ) -> Any:
        axis = axis if dim is None else _dim(axis, dim)
        dtype, ddof = _result_type(a, dtype, None), _ddof(ddof, correction)
        arguments = (op, skip_nan, axis, keepdims or keepdim, dtype, ddof, False)
        return engine(a, arguments, 2, None, keywords)

    return function


def _stats(engine: Engine, op: str, skip_nan: bool) -> Summary:
    fields = _like_count(engine, op, skip_nan, len(Stats._fields))

    def function(
        a: Any,
        axis: Axis = None,
        *,
        keepdims: bool = False,
        dim: Axis = None,
        keepdim: bool = False,
        **keywords: Unpack[Keywords],
    ) -> Stats:
        return Stats(*fields(a, axis, keepdims=keepdims, dim=dim, keepdim=keepdim, **keywords))

    return function


def _like_dot(engine: Engine, op: str, skip_nan: bool) -> Dot:
    def function(
        a: Any,
        b: Any,
        axis: Axis = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        *,
        dim: Axis = None,
        keepdim: bool = False,
        **keywords: Unpack[Keywords],
    ) -> Any:
        axis = axis if dim is None else _dim(axis, dim)
        arguments = (op, skip_nan, axis, keepdims or keepdim, _result_type(a, dtype, out), 0, False)
        return _deliver(engine(a, arguments, 0, None, {**keywords, "b": b}), out)

    return function


def _distance(engine: Engine, op: str, skip_nan: bool) -> Distance:
    def function(
        a: Any,
        b: Any,
        axis: Axis = None,
        ord: float = 2,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        *,
        dim: Axis = None,
        keepdim: bool = False,
        **keywords: Unpack[Keywords],
    ) -> Any:
        axis = axis if dim is None else _dim(axis, dim)
        arguments = (op, skip_nan, axis, keepdims or keepdim, _result_type(a, dtype, out), 0, False)
        return _deliver(engine(a, arguments, 0, None, {**keywords, "b": b, "ord": ord}), out)

    return function


def _quantile(engine: Engine, op: str, skip_nan: bool) -> Quantile:
    def function(
        a: Any,
        q: Any,
        axis: Axis = None,
        out: Any = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        absolute: bool = False,
        dim: Axis = None,
        keepdim: bool = False,
        **keywords: Unpack[Keywords],
    ) -> Any:
        axis = axis if dim is None else _dim(axis, dim)
        ranks, shape = _ranks.parse(q, method, absolute)
        request = Request(op, skip_nan, axis, keepdims or keepdim, None, 0, False, ranks)
        result = engine(a, request, 0, None, keywords)
        if len(shape) > 1:
            result = result.reshape((*shape, *result.shape[1:]))
        return _deliver(result, out)

    return function


def _median(engine: Engine, op: str, skip_nan: bool) -> Median:
    def function(
        a: Any,
        axis: Axis = None,
        out: Any = None,
        overwrite_input: bool = False,
        keepdims: bool = False,
        *,
        method: str = "linear",
        absolute: bool = False,
        dim: Axis = None,
        keepdim: bool = False,
        **keywords: Unpack[Keywords],
    ) -> Any:
        axis = axis if dim is None else _dim(axis, dim)
        ranks, _ = _ranks.parse(0.5, method, absolute)
        request = Request(op, skip_nan, axis, keepdims or keepdim, None, 0, False, ranks)
        return _deliver(engine(a, request, 0, None, keywords), out)

    return function


Maker = Callable[[Engine, str, bool], Any]
# The ops whose arguments are not the usual ones: those of mean, or of count for one with fields.
_SIGNATURES: dict[str, Maker] = {
    **dict.fromkeys(["sum", "prod"], _like_sum),
    **dict.fromkeys(["min", "max"], _like_max),
    **dict.fromkeys(["absmax", "any", "all"], _like_all),
    **dict.fromkeys(["argmin", "argmax"], _like_argmax),
    **dict.fromkeys(["var", "std"], _like_var),
    **dict.fromkeys(["dot", "cosine"], _like_dot),
    "distance": _distance,
    "count-nonzero": _like_count,
    "meanvar": _meanvar,
    "stats": _stats,
    "median": _median,
    "quantile": _quantile,
}
_WITHOUT_NAN_FORM = {"any", "all", "count-nonzero", "stats"}


class Entry(NamedTuple):
    """What a public function asks of the native library."""

    op: str
    skip_nan: bool
    fields: int
    operands: int


# By the function's name.
CATALOG = {
    ("nan" if skip_nan else "") + op.replace("-", "_"): Entry(op, skip_nan, fields, operands)
    for op, _, fields, operands in _native.ops()
    for skip_nan in ((False,) if op in _WITHOUT_NAN_FORM else (False, True))
}


def define(namespace: dict[str, Any], engine: Engine) -> None:
    """Adds a function for each op of the catalog to a module's namespace. `__init__.pyi` declares them."""
    namespace["__all__"] = ["Stats", *CATALOG]
    namespace["Stats"] = Stats
    docs = {op: doc for op, doc, _, _ in _native.ops()}
    for name, (op, skip_nan, fields, _) in CATALOG.items():
        usual: Maker = partial(_like_count, fields=fields) if fields else _like_mean
        function = namespace[name] = _SIGNATURES.get(op, usual)(engine, op, skip_nan)
        function.__name__ = function.__qualname__ = name
        # `torch.compile` keeps only a few graphs for each code object, and closures share theirs.
        function.__code__ = function.__code__.replace(co_name=name)
        function.__module__ = namespace["__name__"]
        function.__doc__ = f"As {op}, with NaNs left out." if skip_nan else docs[op]
