"""The engine for Dask arrays: each chunk gives a partial, and Dask's tree reduction merges them."""

import math
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.core import flatten

from . import _conversions
from ._kinds.host import as_array
from ._kinds.numpy import borrow
from ._native import Partial, Reduction, dtype_named
from ._request import Arguments, Request


def reduce(a: Any, arguments: Arguments, fields: int, initial: Any, grouping: Any) -> Any:
    """See `_functions.Engine`."""
    a = da.asanyarray(a)
    if not isinstance(a._meta, np.ndarray):
        raise TypeError(f"warpfold.dask needs NumPy chunks, not {type(a._meta)}")
    if fields:
        result = _run(a, Request(*arguments), fields, None)
        return tuple(result[field] for field in result.dtype.names)
    return _conversions.reduce(_DaskArrays(), a, Request(*arguments), initial)


class _DaskArrays:
    """See `_conversions.Arrays`."""

    def astype(self, a: Any, dtype: str) -> Any:
        return a.astype(dtype_named(dtype))

    def run(self, a: Any, request: Request, extra: Any = None, groups: Any = None) -> Any:
        return _run(a, request, 0, extra)


def _run(a: Any, request: Request, fields: int, extra: Any) -> Any:
    # This also checks the request, so that a bad one fails now and not on a worker.
    reduction = Reduction(*request)
    dtype = dtype_named(reduction.describe(borrow(a._meta, reduction))[1])
    if fields:
        # Dask has no place for a trailing axis of fields, so they travel as one record.
        dtype = np.dtype([(f"f{field}", dtype) for field in range(fields)])
    axes, keepdims = tuple(reduction.reduced_axes(a.ndim)), bool(request.keepdims)
    if _gives_indices(request) and any(math.isnan(a.shape[axis]) for axis in axes):
        raise ValueError("an index needs known chunk sizes: call compute_chunk_sizes() first")

    # Only `map_blocks` tells a chunk where it lies.
    partials = a.map_blocks(
        partial(_to_partial, request._replace(axis=axes), a.dtype, extra),
        chunks=[(1,) * len(sizes) if i in axes else sizes for i, sizes in enumerate(a.chunks)],
        meta=np.empty((0,) * a.ndim, dtype),
        token=f"warpfold-{request.op}",
    )
    return da.reduction(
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


def _gives_indices(request: Request) -> bool:
    return request.op in ("argmin", "argmax")


def _to_partial(
    request: Request, declared: Any, extra: Any, chunk: Any, block_info: Any = None
) -> Any:
    """The partial of a chunk; or its result, if it has every element of its outputs."""
    chunk, place, reduction = as_array(chunk), block_info[0], Reduction(*request)
    # The result's bytes are read as the type that the declared one implies.
    if (actual := chunk.dtype.name) != declared.name:
        raise TypeError(f"the Dask array is declared as {declared.name}, but a chunk is {actual}")
    axes = reduction.reduced_axes(chunk.ndim)
    if extra is None and all(place["num-chunks"][axis] == 1 for axis in axes):
        return reduction.run_to_numpy(borrow(chunk, reduction))
    # A position matters only to an index, and elsewhere it may be unknown.
    origin, whole = [0] * chunk.ndim, list(chunk.shape)
    for axis in axes if _gives_indices(request) else ():
        origin[axis], whole[axis] = place["array-location"][axis][0], place["shape"][axis]
    state = Partial.of(reduction, borrow(chunk, reduction), origin, whole)
    if extra is None or any(place["chunk-location"][axis] for axis in axes):
        return state
    # Each output has one first chunk, which brings the extra element.
    shape = [1 if axis in axes else extent for axis, extent in enumerate(chunk.shape)]
    extras = borrow(np.full(shape, extra, declared), reduction)
    return state.merge([Partial.of(reduction, extras, origin, shape)])


def _unchanged(state: Any, **_: Any) -> Any:
    return state


def _merge(states: Any, **_: Any) -> Any:
    first, *rest = flatten([states])
    return first.merge(rest) if rest else first


def _finish(record: np.dtype[Any], states: Any, **_: Any) -> Any:
    result = state.finish() if isinstance(state := _merge(states), Partial) else state
    return result.view(record)[..., 0][()] if record.names else result
