"""One JAX primitive for every op. It becomes a call of the handlers in `src/xla`.

`jax.ffi.ffi_call` alone will not do: the native result may have 64 bits while JAX's `x64` is off.
They appear only when the primitive is lowered, where no transformation can narrow them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.extend
import jax.numpy as jnp
from jax.interpreters import batching, mlir, xla

from .. import _complex, _groups, _native
from .._groups import Groups
from .._request import Arguments, Request, dtype_name
from . import enable_x64
from .arrays import JaxArrays

_TARGET = "warpfold_reduce"
_FIELDS = {op: fields for op, _, fields in _native.ops()}

# It gives a list of fields. Its `request` is resolved, and `initial` is only for integers. Its `cut`
# is None, or `Groups` whose indices have been taken out to be the second operand.
_reduce_p = jax.extend.core.Primitive("warpfold")
_reduce_p.multiple_results = True


def bind(a: Any, request: Request, dtype: Any, groups: Groups | None, initial: Any = None) -> Any:
    """The fields of the result, in the type `dtype`."""
    operands = (a,) if groups is None else varying_alike(a, groups.indices)
    cut = None if groups is None else groups._replace(indices=None, n=groups.number)
    return _reduce_p.bind(*operands, request=request, cut=cut, initial=initial, dtype=dtype)


def varying_alike(a: Any, indices: Any) -> tuple[Any, Any]:
    """Under `shard_map`, a result varies among devices as `a` does, so `a` must do so wherever
    `indices` do. XLA drops this choice between equals."""
    if jax.sharding.get_abstract_mesh().manual_axes:
        a = jnp.where((indices[:0] == 0).all(), a, a)
    return a, indices


def one_by_one(function: Callable[..., Any], operands: Any, batch_axes: Any) -> Any:
    """`vmap` over ids or offsets, where each member of the batch has its own groups."""
    a, indices = operands[0], jnp.moveaxis(operands[1], batch_axes[1], 0)
    if batch_axes[0] is None:
        return jax.lax.map(partial(function, a), indices)
    return jax.lax.map(lambda pair: function(*pair), (jnp.moveaxis(a, batch_axes[0], 0), indices))


class _Lowering(JaxArrays):
    """Arrays on their way to XLA, with `x64` on."""

    def reduce(self, a: Any, arguments: Arguments, groups: Groups | None = None) -> Any:
        request = _groups.resolve(Request(*arguments), a.shape, dtype_name(a.dtype), groups)
        shape, fields = _groups.result_shape(request, a.shape, groups), _FIELDS[request.op]
        result = jax.ShapeDtypeStruct((*shape, fields) if fields else shape, request.dtype)
        operands, cut = [a], {}
        if groups is not None:
            operands.append(groups.indices)
            cut = {"by_ids": str(groups.by_ids).lower(), "groups": str(groups.number)}
            if groups.fill is not None:
                cut["fill"] = repr(groups.fill)
        return jax.ffi.ffi_call(_TARGET, result)(
            *operands,
            op=request.op,
            axes=" ".join(map(str, request.axes)),
            keepdims=str(request.keepdims).lower(),
            skip_nan=str(request.skip_nan).lower(),
            last_index=str(request.last_index).lower(),
            ddof=repr(request.ddof),
            **cut,
        )


def _describe(a: Any, *_: Any, request: Request, cut: Any, initial: Any, dtype: Any) -> list[Any]:
    # The kept axes are sharded as they were, and the copy keeps what `shard_map` knows of `a`.
    names = request.result_shape(tuple(a.sharding.spec), reduced=None)
    sharding = a.sharding.update(spec=jax.sharding.PartitionSpec(*names))
    shape = request.result_shape(a.shape, 1 if cut is None else cut.n)
    field = a.update(shape=shape, dtype=dtype, weak_type=False, sharding=sharding)
    return [field] * (_FIELDS[request.op] or 1)


def _lower(
    context: Any, *operands: Any, request: Request, cut: Any, initial: Any, dtype: Any
) -> Any:
    def compute(a: Any, indices: Any = None) -> Any:
        arrays, fields = _Lowering(), _FIELDS[request.op]
        groups = None if cut is None else cut._replace(indices=indices)
        result = _complex.reduce(arrays, a, request, initial, groups).astype(dtype)
        return arrays.split(result, fields) if fields else [result]

    with enable_x64(True):
        return mlir.lower_fun(compute, multiple_results=True)(context, *operands)


def _batch(operands: Any, batch_axes: Any, *, request: Request, **others: Any) -> Any:
    if any(axis is not None for axis in batch_axes[1:]):
        fields = one_by_one(
            partial(_reduce_p.bind, request=request, **others), operands, batch_axes
        )
    else:
        request = request._replace(axis=tuple(axis + 1 for axis in request.axes))
        a = jnp.moveaxis(operands[0], batch_axes[0], 0)
        fields = _reduce_p.bind(a, *operands[1:], request=request, **others)
    return fields, [0] * len(fields)


_reduce_p.def_impl(partial(xla.apply_primitive, _reduce_p))
_reduce_p.def_abstract_eval(_describe)
mlir.register_lowering(_reduce_p, _lower)
batching.primitive_batchers[_reduce_p] = _batch
for _platform, _handler in _native.xla_handlers():
    jax.ffi.register_ffi_target(_TARGET, _handler, platform=_platform)
