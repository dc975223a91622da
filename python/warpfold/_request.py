"""A call's arguments, on their way from a public function to the native library."""

from collections.abc import Collection
from functools import cache
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

Axis = SupportsIndex | Collection[SupportsIndex] | None
# The fields of a `Request`. A plain call passes these, because making a named tuple takes time.
Arguments = tuple[str, bool, Axis, bool, str | None, float, bool]

# The float types that a result can have.
FLOATS = ("float16", "bfloat16", "float32", "float64")


class Request(NamedTuple):
    """The arguments of `_native.Reduction`."""

    op: str
    skip_nan: bool
    axis: Axis
    keepdims: bool
    dtype: str | None
    ddof: float
    last_index: bool


@cache
def dtype_name(dtype: Any) -> str:
    """NumPy's name for any library's element type."""
    try:
        return str(np.dtype(dtype).name)
    except TypeError:
        # As "torch.float32", or "bfloat16" before ml_dtypes has taught it to NumPy.
        return str(dtype).rpartition(".")[2]


def is_float(name: str) -> bool:
    return "float" in name
