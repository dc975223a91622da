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

from .. import _companions, _complex, _native
from .._companions import Companion
from .._groups import Groups
from .._ranks import Ranks
from .._request import Arguments, Request, dtype_name
from .._second import Second, batch_first, common_shape, with_rank
from . import enable_x64
from .arrays import JaxArrays

_TARGET = "warpfold_reduce"
_FIELDS = {op: fields for op, _, fields, _ in _native.ops()}

# It gives a list of fields. Its `request` is resolved, and `initial` is only for integers. Its `bare`
# is None, or a companion whose array has been taken out to be the second operand.
_reduce_p = jax.extend.core.Primitive("warpfold")
_reduce_p.multiple_results = True


def bind(
    a: Any, request: Request, dtype: Any, companion: Companion | None, initial: Any = None
) -> Any:
    """The fields of the result, in the type `dtype`."""
    if companion is None:
        return _reduce_p.bind(a, request=request, bare=None, initial=initial, dtype=dtype)
    if isinstance(companion, Groups):
        companion = companion._replace(n=companion.number)
    else:
        a = with_rank(a, max(a.ndim, companion.array.ndim))
    operands, bare = varying_alike(a, companion.array), companion._replace(array=None)
    return _reduce_p.bind(*operands, request=request, bare=bare, initial=initial, dtype=dtype)


def varying_alike(a: Any, other: Any) -> tuple[Any, Any]:
    """Under `shard_map`, a result varies among devices as `a` does, so `a` must do so wherever
    `other` does. XLA drops this choice between equals."""
    if jax.sharding.get_abstract_mesh().manual_axes:
        a = jnp.where((other[None][:0] == 0).all(), a, a)
    return a, other


def one_by_one(function: Callable[..., Any], operands: Any, batch_axes: Any) -> Any:
    """`vmap` over a companion, as a call for each member of the batch."""
    a, indices = operands[0], jnp.moveaxis(operands[1], batch_axes[1], 0)
    if batch_axes[0] is None:
        return jax.lax.map(partial(function, a), indices)
    return jax.lax.map(lambda pair: function(*pair), (jnp.moveaxis(a, batch_axes[0], 0), indices))


class _Lowering(JaxArrays):
    """Arrays on their way to XLA, with `x64` on."""

    def reduce(self, a: Any, arguments: Arguments, companion: Companion | None = None) -> Any:
        request = _companions.resolve(Request(*arguments), a.shape, dtype_name(a.dtype), companion)
        shape, fields = _companions.result_shape(request, a.shape, companion), _FIELDS[request.op]
        result = jax.ShapeDtypeStruct((*shape, fields) if fields else shape, request.dtype)
        operands = [a] if companion is None else [a, companion.array]
        return jax.ffi.ffi_call(_TARGET, result)(
            *operands,
            op=request.op,
            axes=" ".join(map(str, request.axes)),
            keepdims=str(request.keepdims).lower(),
            skip_nan=str(request.skip_nan).lower(),
            last_index=str(request.last_index).lower(),
            ddof=repr(request.ddof),
            **({} if companion is None else _attributes(companion)),
            **({} if request.ranks is None else _rank_attributes(request.ranks)),
        )


def _attributes(companion: Companion) -> dict[str, str]:
    fill = {} if companion.fill is None else {"fill": repr(companion.fill)}
    if isinstance(companion, Groups):
        return {"role": companion.name, "groups": str(companion.number), **fill}
    return {"role": companion.role, "ord": repr(companion.ord), **fill}


def _rank_attributes(ranks: Ranks) -> dict[str, str]:
    return {"q": repr(ranks.q), "method": ranks.method, "absolute": str(ranks.absolute).lower()}


def _describe(
    a: Any, b: Any = None, *, request: Request, bare: Any, initial: Any, dtype: Any
) -> list[Any]:
    shape, names = a.shape, tuple(a.sharding.spec)
    if isinstance(bare, Second):
        shape = common_shape(bare.role, a.shape, b.shape)
        if not any(names):
            names = (None,) * (a.ndim - b.ndim) + tuple(b.sharding.spec)
            a = a.update(sharding=b.sharding.update(spec=a.sharding.spec)) if any(names) else a
    # The kept axes are sharded as they were, and the copy keeps what `shard_map` knows of `a`.
    names = request.result_shape(names, reduced=None)
    sharding = a.sharding.update(spec=jax.sharding.PartitionSpec(*names))
    shape = request.result_shape(shape, bare.n if isinstance(bare, Groups) else 1)
    field = a.update(shape=shape, dtype=dtype, weak_type=False, sharding=sharding)
    return [field] * (_FIELDS[request.op] or 1)


def _lower(
    context: Any, *operands: Any, request: Request, bare: Any, initial: Any, dtype: Any
) -> Any:
    def compute(a: Any, array: Any = None) -> Any:
        arrays, fields = _Lowering(), _FIELDS[request.op]
        companion = None if bare is None else bare._replace(array=array)
        result = _complex.reduce(arrays, a, request, initial, companion).astype(dtype)
        return arrays.split(result, fields) if fields else [result]

    with enable_x64(True):
        return mlir.lower_fun(compute, multiple_results=True)(context, *operands)


def _batch(operands: Any, batch_axes: Any, *, request: Request, **others: Any) -> Any:
    bare, batched = others["bare"], request._replace(axis=tuple(axis + 1 for axis in request.axes))
    # A mask or weights cannot widen the input, and XLA would store one that was broadcast for them.
    if isinstance(bare, Second) and (bare.role == "other" or batch_axes[0] is not None):
        operands = batch_first(jnp, bare.role, operands, batch_axes)
        fields = _reduce_p.bind(*operands, request=batched, **others)
    elif any(axis is not None for axis in batch_axes[1:]):
        fields = one_by_one(
            partial(_reduce_p.bind, request=request, **others), operands, batch_axes
        )
    else:
        a = jnp.moveaxis(operands[0], batch_axes[0], 0)
        fields = _reduce_p.bind(a, *operands[1:], request=batched, **others)
    return fields, [0] * len(fields)


_reduce_p.def_impl(partial(xla.apply_primitive, _reduce_p))
_reduce_p.def_abstract_eval(_describe)
mlir.register_lowering(_reduce_p, _lower)
batching.primitive_batchers[_reduce_p] = _batch
for _platform, _handler in _native.xla_handlers():
    jax.ffi.register_ffi_target(_TARGET, _handler, platform=_platform)
