"""The engine for Dask arrays: each chunk gives a partial, and Dask's tree reduction merges them."""

import math
import operator
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.core import flatten

from ._functions import Request
from ._kinds import borrow_numpy
from ._native import Reduction


def reduce(a: Any, request: Request, fields: int) -> Any:
    """See `_functions.Engine`."""
    a = da.asanyarray(a)
    if not isinstance(a._meta, np.ndarray):
        raise TypeError(f"warpfold.dask needs NumPy chunks, not {type(a._meta)}")
    if any(map(math.isnan, a.shape)):
        raise ValueError("the chunk sizes are unknown: call compute_chunk_sizes() first")
    # This also checks the request, so that a bad one fails now and not on a worker.
    _, name = Reduction(*request).describe(borrow_numpy(a._meta))
    # Dask has no place for a trailing axis of fields, so they travel as one record.
    dtype = np.dtype([(f"f{field}", name) for field in range(fields)] if fields else name)
    axes, keepdims = _reduced_axes(request[2], a.ndim), bool(request[3])

    # Only `map_blocks` tells a chunk where it lies, which the arg ops need to know.
    partials = a.map_blocks(
        partial(_to_partial, request, a.dtype),
        chunks=[(1,) * len(sizes) if i in axes else sizes for i, sizes in enumerate(a.chunks)],
        meta=np.empty((0,) * a.ndim, dtype),
        token=f"warpfold-{request[0]}",
    )
    result = da.reduction(
        partials,
        chunk=_unchanged,
        combine=_merge,
        aggregate=partial(_finish, dtype),
        axis=axes,
        keepdims=keepdims,
        dtype=dtype,
        concatenate=False,
        meta=np.empty((0,) * (a.ndim if keepdims else a.ndim - len(axes)), dtype),
    )
    return tuple(result[field] for field in dtype.names) if dtype.names else result


def _reduced_axes(axis: Any, rank: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(rank))
    listed = axis if isinstance(axis, tuple | list) else [axis]
    return tuple(operator.index(i) % rank for i in listed)


def _to_partial(request: Request, declared: Any, chunk: Any, block_info: Any = None) -> bytes:
    # The result's bytes are read as the type that the declared one implies.
    if (actual := np.asarray(chunk).dtype.name) != declared.name:
        raise TypeError(f"the Dask array is declared as {declared.name}, but a chunk is {actual}")
    place = block_info[0]
    origin = [start for start, _ in place["array-location"]]
    return Reduction(*request).partial(borrow_numpy(chunk), origin, place["shape"])


def _unchanged(state: bytes, **_: Any) -> bytes:
    return state


def _merge(states: Any, **_: Any) -> bytes:
    return Reduction.merge(list(flatten([states])))


def _finish(record: np.dtype[Any], states: Any, **_: Any) -> Any:
    data, shape = Reduction.finish(list(flatten([states])))
    return np.frombuffer(data, record).reshape(shape[:-1] if record.names else shape)[()]
