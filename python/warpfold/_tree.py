"""The engine for Dask arrays: each chunk gives a partial, and Dask's tree reduction merges them."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.core import flatten

from . import _companions, _complex, _conversions, _ranks
from ._companions import Companion
from ._groups import Groups, grouped_axis
from ._kinds import placement
from ._kinds.host import as_array, unmask
from ._kinds.numpy import KIND, borrow, borrow_with
from ._native import Partial, Reduction, dtype_named
from ._request import COMPLEX, Arguments, Request, is_complex
from ._second import Second, is_one, with_rank


def reduce(
    a: Any, arguments: Arguments, fields: int, initial: Any, keywords: Mapping[str, Any]
) -> Any:
    """See `_functions.Engine`."""
    a, request = da.asanyarray(a), Request(*arguments)
    if not isinstance(a._meta, np.ndarray):
        raise TypeError(f"warpfold.dask needs NumPy chunks, not {type(a._meta)}")
    if isinstance(a._meta, np.ma.MaskedArray):
        if isinstance(where := keywords.get("where"), da.Array):
            keywords = {**keywords, "where": da.ma.filled(where, False)}
        data = a.map_blocks(np.ma.getdata, meta=a._meta.data)
        hidden = a.map_blocks(np.ma.getmaskarray, meta=np.empty((0,) * a.ndim, bool))
        a, keywords = unmask(data, hidden, keywords)
    companion = _companions.parse(request.op, keywords, initial)
    if is_complex(a):
        return _complex.reduce(_DaskArrays(), a, request, initial, companion)
    if request.ranks is not None:
        return _select(a, request, request.ranks)
    if isinstance(companion, Groups):
        companion = _place(a, request, companion)
    elif companion is not None:
        a, companion = _align(a, companion)
    if fields:
        result = _run(a, request, fields, None, companion)
        return tuple(result[field] for field in result.dtype.names)
    return _conversions.reduce(_DaskArrays(), a, request, initial, companion)


def _select(a: Any, request: Request, ranks: _ranks.Ranks) -> Any:
    """A median or quantiles. They have no partials, so each chunk must hold whole outputs."""
    if cut := [axis for axis in request.resolved_axes(a.ndim) if a.numblocks[axis] > 1]:
        raise ValueError(
            f"{request.op} across chunks is not supported: call rechunk({dict.fromkeys(cut, -1)})"
        )
    # This raises what a worker would.
    request.resolve(a.shape, a.dtype.name)
    return _ranks.one_at_a_time(
        da, ranks, lambda one: _run(a, request._replace(ranks=one), 0, None, None)
    )


def _align(a: Any, second: Second) -> tuple[Any, Second]:
    """Both inputs as Dask arrays of one rank. The first has the whole shape. Along each axis the
    second has its chunks, or length 1."""
    if not hasattr(second.array, "dask"):
        second = placement.on_host(second)
    b = da.asanyarray(second.array)
    shape = second._replace(array=b).common_shape(a.shape)
    a, b = with_rank(a, len(shape)), with_rank(b, len(shape))
    if wider := [i for i, n in enumerate(a.shape) if is_one(n) and not is_one(shape[i])]:
        if any(map(math.isnan, shape)):
            raise ValueError("broadcasting needs known chunk sizes: call compute_chunk_sizes()")
        chunks = tuple((b if i in wider else a).chunks[i] for i in range(len(shape)))
        a = da.broadcast_to(a.rechunk(dict.fromkeys(wider, -1)), shape, chunks)
    wanted = {}
    for axis, (n, m) in enumerate(zip(a.shape, b.shape, strict=True)):
        if n == m or is_one(m):
            wanted[axis] = a.chunks[axis] if n == m else -1
        elif a.numblocks[axis] != b.numblocks[axis]:
            # As in Dask's own elementwise ops, chunks of unknown sizes are otherwise taken to match.
            raise ValueError(
                f"these {second.name} need known chunk sizes: call compute_chunk_sizes()"
            )
    return a, second._replace(array=b.rechunk(wanted))


def _place(a: Any, request: Request, groups: Groups) -> Groups:
    """`groups`, counted, with a Dask vector: ids in the chunks of their axis, or offsets in one."""
    if groups.by_ids and isinstance(ids := groups.array, da.Array):
        groups.check_type()
        if groups.n is None:
            greatest = _run(ids, Request("max", False, None, False, None, 0, False), 0, None, None)
            groups = groups.counted(int(greatest.compute()) if ids.size else -1)
    else:
        groups = placement.on_host(groups)
        placement.check(groups, request, a.shape)
    axis, vector = grouped_axis(request, a.ndim), groups.array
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
        array=vector.rechunk(chunks) if is_lazy else da.from_array(vector, chunks)
    )


class _DaskArrays:
    """See `_complex.Arrays`."""

    library: Any = da

    def astype(self, a: Any, dtype: str) -> Any:
        return a.astype(dtype_named(dtype))

    def run(
        self, a: Any, request: Request, extra: Any = None, companion: Companion | None = None
    ) -> Any:
        return _run(a, request, 0, extra, companion)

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


def _run(a: Any, request: Request, fields: int, extra: Any, companion: Companion | None) -> Any:
    # This also checks the request, so that a bad one fails now and not on a worker.
    reduction = Reduction(*request)
    dtype = dtype_named(_companions.native_dtype(request, a.dtype.name, companion))
    if fields:
        # Dask has no place for a trailing axis of fields, so they travel as one record.
        dtype = np.dtype([(f"f{field}", dtype) for field in range(fields)])
    axes, keepdims = tuple(reduction.reduced_axes(a.ndim)), bool(request.keepdims)
    if _gives_indices(request) and any(math.isnan(a.shape[axis]) for axis in axes):
        raise ValueError("an index needs known chunk sizes: call compute_chunk_sizes() first")

    if companion is None:
        step, operands = partial(_to_partial, request._replace(axis=axes), a.dtype, extra), [a]
    else:
        request, array = companion.resolve(request, a.shape, a.dtype.name), companion.array
        keepdims, bare = request.keepdims, companion._replace(array=None)
        if isinstance(bare, Groups):
            step = partial(_to_group_partial, request, a.dtype, bare)
            array = array[tuple(np.s_[:] if i in axes else None for i in range(a.ndim))]
        else:
            step = partial(_to_paired_partial, request, (a.dtype, array.dtype), bare)
        operands = [a, array]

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
        output_size=companion.number if isinstance(companion, Groups) else 1,
        meta=np.empty((0,) * (a.ndim if keepdims else a.ndim - len(axes)), dtype),
    )


def _gives_indices(request: Request) -> bool:
    return request.op in ("argmin", "argmax")


def _position(request: Request, chunk: Any, place: Any) -> tuple[list[int], list[int]]:
    """A chunk's origin, and the shape of the whole. They matter only to an index, and elsewhere they
    may be unknown."""
    origin, whole = [0] * chunk.ndim, list(chunk.shape)
    for axis in request.axes if _gives_indices(request) else ():
        origin[axis], whole[axis] = place["array-location"][axis][0], place["shape"][axis]
    return origin, whole


def _to_partial(
    request: Request, declared: Any, extra: Any, chunk: Any, block_info: Any = None
) -> Any:
    """The partial of a chunk; or its result, if it has every element of its outputs."""
    chunk, place, reduction = _read(chunk, declared), block_info[0], Reduction(*request)
    axes = reduction.reduced_axes(chunk.ndim)
    if extra is None and all(place["num-chunks"][axis] == 1 for axis in axes):
        return reduction.run_to_numpy(borrow(chunk, reduction))
    origin, whole = _position(request, chunk, place)
    state = Partial.of(reduction, borrow(chunk, reduction), origin, whole)
    if extra is None or any(place["chunk-location"][axis] for axis in axes):
        return state
    # Each output has one first chunk, which brings the extra element.
    shape = [1 if axis in axes else extent for axis, extent in enumerate(chunk.shape)]
    extras = borrow(np.full(shape, extra, declared), reduction)
    return state.merge([Partial.of(reduction, extras, origin, shape)])


def _to_paired_partial(
    request: Request, declared: Any, second: Second, chunk: Any, other: Any, block_info: Any = None
) -> Any:
    """As `_to_partial`. `other` is the chunk of the second input, and `declared` has both types."""
    chunk, place, reduction = _read(chunk, declared[0]), block_info[0], Reduction(*request)
    source = borrow_with(chunk, reduction, second._replace(array=_read(other, declared[1])))
    if all(place["num-chunks"][axis] == 1 for axis in request.axes):
        return reduction.run_to_numpy(source)
    return Partial.of(reduction, source, *_position(request, chunk, place))


def _to_group_partial(
    request: Request, declared: Any, groups: Groups, chunk: Any, vector: Any, block_info: Any = None
) -> Any:
    """As `_to_partial`. `vector` has the chunk's ids, or all the offsets."""
    chunk, place, reduction = _read(chunk, declared), block_info[0], Reduction(*request)
    (axis,), vector = request.axes, as_array(vector).reshape(-1)
    origin, rows = place["array-location"][axis][0], chunk.shape[axis]
    if not groups.by_ids:
        vector = (vector.astype(np.int64) - origin).clip(0, rows)
    source = groups.join(borrow(chunk, reduction), borrow(vector, reduction))
    if place["num-chunks"][axis] == 1:
        return reduction.run_to_numpy(source)
    starts, whole = _position(request, chunk, place)
    return Partial.of(reduction, source, [starts[axis]], [whole[axis]])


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
