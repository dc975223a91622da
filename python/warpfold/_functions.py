"""The public functions, defined once for arrays in memory and for Dask arrays."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from ._request import FLOATS, Arguments, Axis, dtype_name, is_float


class Engine(Protocol):
    def __call__(self, a: Any, arguments: Arguments, fields: int, initial: Any = None) -> Any:
        """Reduces `a`. An op with any fields gives a tuple of them."""


class Stats(NamedTuple):
    """What `stats` returns. The first six fields describe the finite elements alone."""

    min: Any
    max: Any
    absmax: Any
    mean: Any
    std: Any
    l2: Any
    nan: Any
    inf: Any
    zero: Any


class Sum(Protocol):
    def __call__(
        self,
        a: Any,
        axis: Axis = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
    ) -> Any: ...


class Mean(Protocol):
    def __call__(
        self, a: Any, axis: Axis = None, dtype: Any = None, out: Any = None, keepdims: bool = False
    ) -> Any: ...


class Max(Protocol):
    def __call__(
        self,
        a: Any,
        axis: Axis = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
    ) -> Any: ...


class All(Protocol):
    def __call__(
        self, a: Any, axis: Axis = None, out: Any = None, keepdims: bool = False
    ) -> Any: ...


class Arg(Protocol):
    def __call__(
        self,
        a: Any,
        axis: Axis = None,
        out: Any = None,
        *,
        keepdims: bool = False,
        last_index: bool = False,
    ) -> Any: ...


class Var(Protocol):
    def __call__(
        self,
        a: Any,
        axis: Axis = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        correction: float | None = None,
    ) -> Any: ...


class Count(Protocol):
    def __call__(self, a: Any, axis: Axis = None, *, keepdims: bool = False) -> Any: ...


class MinMax(Protocol):
    def __call__(self, a: Any, axis: Axis = None, *, keepdims: bool = False) -> tuple[Any, Any]: ...


class MeanVar(Protocol):
    def __call__(
        self,
        a: Any,
        axis: Axis = None,
        dtype: Any = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        correction: float | None = None,
    ) -> tuple[Any, Any]: ...


class Summary(Protocol):
    def __call__(self, a: Any, axis: Axis = None, *, keepdims: bool = False) -> Stats: ...


def _result_type(a: Any, dtype: Any, out: Any) -> str | None:
    """The type to ask for. Without a `dtype`, the result loses nothing that `out` can hold."""
    if dtype is not None:
        return dtype_name(dtype)
    if out is None or not hasattr(out, "dtype"):
        return None
    if (name := dtype_name(out.dtype)) in FLOATS:
        return name
    holds_integers = name.startswith(("int", "uint", "bool"))
    has_floats = hasattr(a, "dtype") and is_float(dtype_name(a.dtype))
    return None if holds_integers and not has_floats else "float64"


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
    ) -> Any:
        arguments = (op, skip_nan, axis, keepdims, _result_type(a, dtype, out), 0, False)
        return _deliver(engine(a, arguments, 0, initial), out)

    return function


def _like_mean(engine: Engine, op: str, skip_nan: bool) -> Mean:
    def function(
        a: Any, axis: Axis = None, dtype: Any = None, out: Any = None, keepdims: bool = False
    ) -> Any:
        arguments = (op, skip_nan, axis, keepdims, _result_type(a, dtype, out), 0, False)
        return _deliver(engine(a, arguments, 0), out)

    return function


def _like_max(engine: Engine, op: str, skip_nan: bool) -> Max:
    def function(
        a: Any, axis: Axis = None, out: Any = None, keepdims: bool = False, initial: Any = None
    ) -> Any:
        return _deliver(engine(a, (op, skip_nan, axis, keepdims, None, 0, False), 0, initial), out)

    return function


def _like_all(engine: Engine, op: str, skip_nan: bool) -> All:
    def function(a: Any, axis: Axis = None, out: Any = None, keepdims: bool = False) -> Any:
        return _deliver(engine(a, (op, skip_nan, axis, keepdims, None, 0, False), 0), out)

    return function


def _like_argmax(engine: Engine, op: str, skip_nan: bool) -> Arg:
    def function(
        a: Any,
        axis: Axis = None,
        out: Any = None,
        *,
        keepdims: bool = False,
        last_index: bool = False,
    ) -> Any:
        return _deliver(engine(a, (op, skip_nan, axis, keepdims, None, 0, last_index), 0), out)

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
    ) -> Any:
        dtype, ddof = _result_type(a, dtype, out), _ddof(ddof, correction)
        return _deliver(engine(a, (op, skip_nan, axis, keepdims, dtype, ddof, False), 0), out)

    return function


def _like_count(engine: Engine, op: str, skip_nan: bool, fields: int = 0) -> Count:
    def function(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
        return engine(a, (op, skip_nan, axis, keepdims, None, 0, False), fields)

    return function


def _minmax(engine: Engine, op: str, skip_nan: bool) -> MinMax:
    return _like_count(engine, op, skip_nan, fields=2)


def _meanvar(engine: Engine, op: str, skip_nan: bool) -> MeanVar:
    def function(
        a: Any,
        axis: Axis = None,
        dtype: Any = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        correction: float | None = None,
    ) -> Any:
        dtype, ddof = _result_type(a, dtype, None), _ddof(ddof, correction)
        return engine(a, (op, skip_nan, axis, keepdims, dtype, ddof, False), 2)

    return function


def _stats(engine: Engine, op: str, skip_nan: bool) -> Summary:
    fields = _like_count(engine, op, skip_nan, len(Stats._fields))

    def function(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Stats:
        return Stats(*fields(a, axis, keepdims=keepdims))

    return function


_INDEX = "The index, in C order over the reduced axes, of the first (or last)"
# The library's name for each op, its signature, whether it has a nan* form, and its docstring.
_OPS: list[tuple[str, Callable[[Engine, str, bool], Any], bool, str]] = [
    ("sum", _like_sum, True, "The sum; 0 when empty."),
    ("mean", _like_mean, True, "The arithmetic mean; NaN when empty."),
    ("prod", _like_sum, True, "The product; 1 when empty."),
    ("l1", _like_mean, True, "The sum of magnitudes; 0 when empty."),
    ("l2", _like_mean, True, "The Euclidean norm; 0 when empty."),
    ("sumsq", _like_mean, True, "The sum of squares; 0 when empty."),
    ("logsum", _like_mean, True, "The logarithm of the sum; -inf when empty."),
    ("logsumexp", _like_mean, True, "The logarithm of the sum of exponentials; -inf when empty."),
    ("min", _like_max, True, "The least element; ValueError when empty."),
    ("max", _like_max, True, "The greatest element; ValueError when empty."),
    ("absmax", _like_all, True, "The greatest magnitude; 0 when empty."),
    ("any", _like_all, False, "Whether some element is nonzero; False when empty."),
    ("all", _like_all, False, "Whether every element is nonzero; True when empty."),
    ("argmin", _like_argmax, True, f"{_INDEX} least element; ValueError when empty."),
    ("argmax", _like_argmax, True, f"{_INDEX} greatest element; ValueError when empty."),
    ("var", _like_var, True, "The variance, with the count less ddof as divisor; NaN when empty."),
    ("std", _like_var, True, "The square root of the variance; NaN when empty."),
    ("count-nonzero", _like_count, False, "How many elements are nonzero."),
    ("minmax", _minmax, True, "(min, max) from one pass; ValueError when empty."),
    ("meanvar", _meanvar, True, "(mean, var) from one pass; NaN when empty."),
    ("stats", _stats, False, "A summary from one pass, as a Stats of float64 values."),
]


def define(namespace: dict[str, Any], engine: Engine) -> None:
    """Adds every function to a module's namespace. `__init__.pyi` declares them."""
    names = namespace["__all__"] = ["Stats"]
    namespace["Stats"] = Stats
    for op, make, has_nan_form, doc in _OPS:
        for skip_nan in (False, True) if has_nan_form else (False,):
            name = ("nan" if skip_nan else "") + op.replace("-", "_")
            function = namespace[name] = make(engine, op, skip_nan)
            function.__name__ = function.__qualname__ = name
            function.__module__ = namespace["__name__"]
            function.__doc__ = f"As {op}, with NaNs left out." if skip_nan else doc
            names.append(name)
