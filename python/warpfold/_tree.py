"""The engine for Dask arrays: each chunk gives a partial, and Dask's tree reduction merges them."""

import math
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.core import flatten

from . import _complex, _conversions, _groups
from ._groups import Grouping, Groups
from ._kinds import indices
from ._kinds.host import as_array
from ._kinds.numpy import KIND, borrow
from ._native import Partial, Reduction, dtype_named
from ._request import COMPLEX, Arguments, Request, is_complex


def reduce(a: Any, arguments: Arguments, fields: int, initial: Any, grouping: Grouping) -> Any:
    """See `_functions.Engine`."""
    a, request = da.asanyarray(a), Request(*arguments)
    if not isinstance(a._meta, np.ndarray):
        raise TypeError(f"warpfold.dask needs NumPy chunks, not {type(a._meta)}")
    groups = _groups.parse(grouping, initial)
    if is_complex(a):
        return _complex.reduce(_DaskArrays(), a, request, initial, groups)
    if groups:
        groups = _place(a, request, groups)
    if fields:
        result = _run(a, request, fields, None, groups)
        return tuple(result[field] for field in result.dtype.names)
    return _conversions.reduce(_DaskArrays(), a, request, initial, groups)


def _place(a: Any, request: Request, groups: Groups) -> Groups:
    """`groups`, counted, with a Dask vector: ids in the chunks of their axis, or offsets in one."""
    if groups.by_ids and isinstance(ids := groups.indices, da.Array):
        groups.check_type()
        if groups.n is None:
            greatest = _run(ids, Request("max", False, None, False, None, 0, False), 0, None, None)
            groups = groups.counted(int(greatest.compute()) if ids.size else -1)
    else:
        groups = indices.on_host(groups)
        indices.check(groups, request, a.shape)
    axis, vector = _groups.grouped_axis(request, a.ndim), groups.indices
    groups.check_length(axis, a.shape[axis])
    if math.isnan(a.shape[axis]) or math.isnan(vector.size):
        # As in Dask's own elementwise ops, chunks of unknown sizes are taken to match.
        if not (isinstance(vector, da.Array) and vector.numblocks == (a.numblocks[axis],)):
            raise ValueError(
                f"these {groups.name} need known chunk sizes: call compute_chunk_sizes()"
            )
        return groups
    chunks = (a.chunks[axis],) if groups.by_ids else -1
    is_lazy = isinstance(vector, da.Array)
    return groups._replace(
        indices=vector.rechunk(chunks) if is_lazy else da.from_array(vector, chunks)
    )


class _DaskArrays:
    """See `_complex.Arrays`."""

    library: Any = da

    def astype(self, a: Any, dtype: str) -> Any:
        return a.astype(dtype_named(dtype))

    def run(self, a: Any, request: Request, extra: Any = None, groups: Groups | None = None) -> Any:
        return _run(a, request, 0, extra, groups)

    def to_parts(self, a: Any) -> Any:
        meta = np.empty((0,) * (a.ndim + 1), COMPLEX[a.dtype.name])
        step = partial(_to_parts, a.dtype)
        return da.map_blocks(step, a, new_axis=a.ndim, chunks=(*a.chunks, (2,)), meta=meta)

    def from_parts(self, parts: Any) -> Any:
        meta = np.empty((0,) * (parts.ndim - 1), f"c{2 * parts.itemsize}")
        return da.map_blocks(_from_parts, parts, drop_axis=parts.ndim - 1, meta=meta)


def _to_parts(declared: Any, chunk: Any) -> Any:
    return KIND.to_parts(_read(chunk, declared))


def _from_parts(chunk: Any) -> Any:
    return KIND.from_parts(np.ascontiguousarray(chunk))


def _run(a: Any, request: Request, fields: int, extra: Any, groups: Groups | None) -> Any:
    # This also checks the request, so that a bad one fails now and not on a worker.
    reduction = Reduction(*request)
    dtype = dtype_named(reduction.describe(borrow(a._meta, reduction))[1])
    if fields:
        # Dask has no place for a trailing axis of fields, so they travel as one record.
        dtype = np.dtype([(f"f{field}", dtype) for field in range(fields)])
    axes, keepdims = tuple(reduction.reduced_axes(a.ndim)), bool(request.keepdims)
    if _gives_indices(request) and any(math.isnan(a.shape[axis]) for axis in axes):
        raise ValueError("an index needs known chunk sizes: call compute_chunk_sizes() first")

    if groups is None:
        step, operands = partial(_to_partial, request._replace(axis=axes), a.dtype, extra), [a]
    else:
        request, keepdims = _groups.resolve(request, a.shape, a.dtype.name, groups), True
        step = partial(_to_group_partial, request, a.dtype, groups._replace(indices=None))
        operands = [
            a,
            groups.indices[tuple(np.s_[:] if i in axes else None for i in range(a.ndim))],
        ]

    # Only `map_blocks` tells a chunk where it lies.
    partials = da.map_blocks(
        step,
        *operands,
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
        output_size=1 if groups is None else groups.number,
        meta=np.empty((0,) * (a.ndim if keepdims else a.ndim - len(axes)), dtype),
    )


def _gives_indices(request: Request) -> bool:
    return request.op in ("argmin", "argmax")


def _to_partial(
    request: Request, declared: Any, extra: Any, chunk: Any, block_info: Any = None
) -> Any:
    """The partial of a chunk; or its result, if it has every element of its outputs."""
    chunk, place, reduction = _read(chunk, declared), block_info[0], Reduction(*request)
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


def _to_group_partial(
    request: Request, declared: Any, groups: Groups, chunk: Any, vector: Any, block_info: Any = None
) -> Any:
    """As `_to_partial`. `vector` has the chunk's ids, or all the offsets."""
    chunk, place, reduction = _read(chunk, declared), block_info[0], Reduction(*request)
    (axis,), vector = request.axes, as_array(vector).reshape(-1)
    origin, rows = place["array-location"][axis][0], chunk.shape[axis]
    if not groups.by_ids:
        vector = (vector.astype(np.int64) - origin).clip(0, rows)
    source = groups.cut(borrow(chunk, reduction), borrow(vector, reduction))
    if place["num-chunks"][axis] == 1:
        return reduction.run_to_numpy(source)
    position = (origin, place["shape"][axis]) if _gives_indices(request) else (0, rows)
    return Partial.of_groups(reduction, source, *position)


def _read(chunk: Any, declared: Any) -> Any:
    chunk = as_array(chunk)
    # The result's bytes are read as the type that the declared one implies.
    if (actual := chunk.dtype.name) != declared.name:
        raise TypeError(f"the Dask array is declared as {declared.name}, but a chunk is {actual}")
    return chunk


def _unchanged(state: Any, **_: Any) -> Any:
    return state


def _merge(states: Any, **_: Any) -> Any:
    first, *rest = flatten([states])
    return first.merge(rest) if rest else first


def _finish(record: np.dtype[Any], states: Any, **_: Any) -> Any:
    result = state.finish() if isinstance(state := _merge(states), Partial) else state
    return result.view(record)[..., 0][()] if record.names else result
