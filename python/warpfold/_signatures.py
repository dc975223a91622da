"""The types of the public functions, which `_functions` makes at run time."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from ._companions import Keywords
from ._request import Axis

if TYPE_CHECKING:
    from typing_extensions import Unpack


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
        *,
        dim: Axis = None,
        keepdim: bool = False,
        **keywords: Unpack[Keywords],
    ) -> Any: ...


class Mean(Protocol):
    def __call__(
        self,
        a: Any,
        axis: Axis = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        *,
        dim: Axis = None,
        keepdim: bool = False,
        **keywords: Unpack[Keywords],
    ) -> Any: ...


class Max(Protocol):
    def __call__(
        self,
        a: Any,
        axis: Axis = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        *,
        dim: Axis = None,
        keepdim: bool = False,
        **keywords: Unpack[Keywords],
    ) -> Any: ...


class All(Protocol):
    def __call__(
        self,
        a: Any,
        axis: Axis = None,
        out: Any = None,
        keepdims: bool = False,
        *,
        dim: Axis = None,
        keepdim: bool = False,
        **keywords: Unpack[Keywords],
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
        dim: Axis = None,
        keepdim: bool = False,
        **keywords: Unpack[Keywords],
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
        dim: Axis = None,
        keepdim: bool = False,
        **keywords: Unpack[Keywords],
    ) -> Any: ...


class Count(Protocol):
    def __call__(
        self,
        a: Any,
        axis: Axis = None,
        *,
        keepdims: bool = False,
        dim: Axis = None,
        keepdim: bool = False,
        **keywords: Unpack[Keywords],
    ) -> Any: ...


class MinMax(Protocol):
    def __call__(
        self,
        a: Any,
        axis: Axis = None,
        *,
        keepdims: bool = False,
        dim: Axis = None,
        keepdim: bool = False,
        **keywords: Unpack[Keywords],
    ) -> tuple[Any, Any]: ...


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
        dim: Axis = None,
        keepdim: bool = False,
        **keywords: Unpack[Keywords],
    ) -> tuple[Any, Any]: ...


class Summary(Protocol):
    def __call__(
        self,
        a: Any,
        axis: Axis = None,
        *,
        keepdims: bool = False,
        dim: Axis = None,
        keepdim: bool = False,
        **keywords: Unpack[Keywords],
    ) -> Stats: ...


class Dot(Protocol):
    def __call__(
        self,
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
    ) -> Any: ...


class Distance(Protocol):
    def __call__(
        self,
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
    ) -> Any: ...


class Median(Protocol):
    def __call__(
        self,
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
    ) -> Any: ...


class Quantile(Protocol):
    def __call__(
        self,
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
    ) -> Any: ...
