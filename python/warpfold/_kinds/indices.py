"""Ids and offsets in host memory, which can be counted and checked before they are moved."""

from typing import Any, cast

import numpy as np

from .. import _groups, _native
from .._groups import Groups
from .._request import Request
from .host import as_array

# DLPack's numbers for CUDA's device memory and its managed memory.
_CUDA = (2, 13)


def is_on_gpu(a: Any) -> bool:
    try:
        return a.__dlpack_device__()[0] in _CUDA
    except TypeError:
        # pyarrow will not say where an array is that DLPack cannot describe.
        return False


def on_host(groups: Groups) -> Groups:
    """`groups`, with their indices in a plain NumPy array, and ids counted."""
    indices = groups.indices
    if hasattr(indices, "__dlpack_device__") and is_on_gpu(indices):
        raise ValueError(
            f"the {groups.name} are a {type(indices).__name__} on a GPU, so the array must be of "
            "the same library and on that GPU"
        )
    if hasattr(indices, "__dlpack__") and not hasattr(indices, "__array__"):
        indices = np.from_dlpack(indices)
    indices = np.empty(0, np.int64) if _groups.is_empty_list(indices) else as_array(indices)
    groups = groups._replace(indices=indices)
    groups.check_type()
    indices = np.ascontiguousarray(indices, indices.dtype.newbyteorder("="))
    groups = groups._replace(indices=indices)
    if groups.by_ids and groups.n is None:
        return groups.counted(int(indices.max()) if indices.size else -1)
    return groups


def check(groups: Groups, request: Request, shape: Any) -> None:
    """Fails if the offsets of `on_host` fall or leave the axis, where a GPU would clamp them."""
    rows = shape[_groups.grouped_axis(request, len(shape))]
    if not groups.by_ids:
        offsets = cast(_native.Array, _native.Array.from_numpy(groups.indices))
        # An extent may be a symbol, or unknown.
        _native.check_offsets(offsets, rows if isinstance(rows, int) else 2**63 - 1)
