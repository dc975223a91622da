"""A call's arguments, on their way from a public function to the native library."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any, NamedTuple, SupportsIndex, cast

import numpy as np

from ._native import Array, Reduction
from ._ranks import Ranks

Axis = SupportsIndex | Collection[SupportsIndex] | None

# The float types that a result can have.
FLOATS = ("float16", "bfloat16", "float32", "float64")
# The complex types, and the type of their parts.
COMPLEX = {"complex64": "float32", "complex128": "float64"}


class Request(NamedTuple):
    """The arguments of `_native.Reduction`."""

    op: str
    skip_nan: bool
    axis: Axis
    keepdims: bool
    dtype: str | None
    ddof: float
    last_index: bool
    ranks: Ranks | None = None

    def resolved_axes(self, rank: int) -> tuple[int, ...]:
        """The axes that it reduces in an array of rank `rank`, from first to last."""
        return tuple(Reduction(*self).reduced_axes(rank))

    def resolve(self, shape: Sequence[Any], source: str) -> "Request":
        """This request for an input of `shape` and type `source`, in plain values and with its axes
        and result type spelled out. It raises what the call would. Extents may be symbols."""
        # Beyond the axes and the types, what is wrong with a request shows on one element, or none.
        few = sample([0 if isinstance(n, int) and n == 0 else 1 for n in shape])
        Reduction(*self._replace(dtype=None)).run_and_wait(few)
        return self.spelled_out(len(shape), Reduction(*self).result_dtype(source))

    def spelled_out(self, rank: int, dtype: str) -> "Request":
        """The last step of `resolve`, once the request is checked."""
        return self._replace(
            axis=self.resolved_axes(rank),
            keepdims=bool(self.keepdims),
            dtype=dtype,
            ddof=float(self.ddof),
            last_index=bool(self.last_index),
        )

    @property
    def axes(self) -> tuple[int, ...]:
        """`axis`, once it is resolved."""
        return cast(tuple[int, ...], self.axis)

    def result_shape(self, shape: Sequence[Any], reduced: Any = 1) -> tuple[Any, ...]:
        """The shape of each field of the result, once the request is resolved, and has at most
        one quantile. `reduced` stands in for an axis that `keepdims` leaves."""
        if self.keepdims:
            return tuple(reduced if axis in self.axes else n for axis, n in enumerate(shape))
        return tuple(n for axis, n in enumerate(shape) if axis not in self.axes)


# A plain call passes only the first fields of a `Request`, because making a named tuple takes time.
Arguments = tuple[str, bool, Axis, bool, str | None, float, bool] | Request


def sample(shape: Sequence[int], dtype: Any = np.float32) -> Array:
    """Ones, to try a request on."""
    return cast(Array, Array.from_numpy(np.ones(shape, dtype)))


def dtype_name(dtype: Any) -> str:
    """NumPy's name for any library's element type."""
    return _dtype_name(dtype)


# What `torch.compiler.assume_constant_result` does, which would need PyTorch to be imported.
dtype_name._dynamo_marked_constant = True  # type: ignore[attr-defined]
# An older Dynamo stores that result as a global of this name, which must not be the function's.
dtype_name.__name__ = "warpfold_dtype"


@cache
def _dtype_name(dtype: Any) -> str:
    try:
        return str(np.dtype(dtype).name)
    except TypeError:
        # As "torch.float32", or "bfloat16" before ml_dtypes has taught it to NumPy.
        return str(dtype).rpartition(".")[2]


def is_complex(a: Any) -> bool:
    """Whether the array, or what NumPy would make of `a`, has one of the complex types."""
    return dtype_name(a.dtype) in COMPLEX if hasattr(a, "dtype") else bool(np.iscomplexobj(a))


def is_float(name: str) -> bool:
    return "float" in name
