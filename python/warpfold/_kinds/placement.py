"""A companion in host memory, which can be counted and checked before it is moved."""

from typing import Any, cast, overload

import numpy as np

from .. import _groups, _native
from .._companions import Companion
from .._groups import Groups
from .._request import Request
from .._second import Second
from .host import as_array

# DLPack's numbers for CUDA's device memory and its managed memory.
_CUDA = (2, 13)


def is_on_gpu(a: Any) -> bool:
    try:
        return a.__dlpack_device__()[0] in _CUDA
    except TypeError:
        # pyarrow will not say where an array is that DLPack cannot describe.
        return False


@overload
def on_host(companion: Groups) -> Groups: ...
@overload
def on_host(companion: Second) -> Second: ...
def on_host(companion: Companion) -> Companion:
    """`companion`, with a plain NumPy array, and ids counted."""
    array = companion.array
    if hasattr(array, "__dlpack_device__") and is_on_gpu(array):
        raise ValueError(
            f"the {companion.name} are a {type(array).__name__} on a GPU, so the array must be of "
            "the same library and on that GPU"
        )
    if hasattr(array, "__dlpack__") and not hasattr(array, "__array__"):
        array = np.from_dlpack(array)
    if not isinstance(companion, Groups):
        return companion._replace(array=as_array(array))
    indices = np.empty(0, np.int64) if _groups.is_empty_list(array) else as_array(array)
    companion._replace(array=indices).check_type()
    groups = companion._replace(array=dense(indices))
    if groups.is_uncounted:
        return groups.counted(int(indices.max()) if indices.size else -1)
    return groups


def dense(a: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """`a` in a form that any library can read: in C order, with native bytes."""
    return np.asarray(a, a.dtype if a.dtype.isnative else a.dtype.newbyteorder("="), order="C")


def check(groups: Companion, request: Request, shape: Any) -> None:
    """Fails if the offsets of `on_host` fall or leave the axis, where a GPU would clamp them."""
    if not isinstance(groups, Groups):
        return
    rows = shape[_groups.grouped_axis(request, len(shape))]
    if not groups.by_ids:
        offsets = cast(_native.Array, _native.Array.from_numpy(groups.array))
        # An extent may be a symbol, or unknown.
        _native.check_offsets(offsets, rows if isinstance(rows, int) else 2**63 - 1)
