"""One JAX primitive for every op. It becomes a call of the handlers in `src/xla`.

`jax.ffi.ffi_call` alone will not do: the native result may have 64 bits while JAX's `x64` is off.
They appear only when the primitive is lowered, where no transformation can narrow them.
"""

from functools import partial
from typing import Any

import jax
import jax.extend
import jax.numpy as jnp
from jax.interpreters import batching, mlir, xla

from .. import _conversions, _native
from .._kinds.kind import NumPyLike
from .._request import Arguments, Request, dtype_name
from . import enable_x64

_TARGET = "warpfold_reduce"
_FIELDS = {op: fields for op, _, fields in _native.ops()}

# It gives a list of fields. Its `request` is resolved, and `initial` is only for integers.
reduce_p = jax.extend.core.Primitive("warpfold")
reduce_p.multiple_results = True


class _Lowering(NumPyLike):
    """Arrays on their way to XLA, with `x64` on."""

    def reduce(self, a: Any, arguments: Arguments) -> Any:
        request = Request(*arguments).resolve(a.shape, dtype_name(a.dtype))
        shape, fields = request.result_shape(a.shape), _FIELDS[request.op]
        result = jax.ShapeDtypeStruct((*shape, fields) if fields else shape, request.dtype)
        return jax.ffi.ffi_call(_TARGET, result)(
            a,
            op=request.op,
            axes=" ".join(map(str, request.axes)),
            keepdims=str(request.keepdims).lower(),
            skip_nan=str(request.skip_nan).lower(),
            last_index=str(request.last_index).lower(),
            ddof=repr(request.ddof),
        )


def _describe(a: Any, *, request: Request, initial: Any, dtype: Any) -> list[Any]:
    # The kept axes are sharded as they were, and the copy keeps what `shard_map` knows of `a`.
    names = request.result_shape(tuple(a.sharding.spec), reduced=None)
    sharding = a.sharding.update(spec=jax.sharding.PartitionSpec(*names))
    shape = request.result_shape(a.shape)
    field = a.update(shape=shape, dtype=dtype, weak_type=False, sharding=sharding)
    return [field] * (_FIELDS[request.op] or 1)


def _lower(context: Any, a: Any, *, request: Request, initial: Any, dtype: Any) -> Any:
    def compute(a: Any) -> Any:
        arrays, fields = _Lowering(jnp), _FIELDS[request.op]
        result = _conversions.reduce(arrays, a, request, initial).astype(dtype)
        return arrays.split(result, fields) if fields else [result]

    with enable_x64(True):
        return mlir.lower_fun(compute, multiple_results=True)(context, a)


def _batch(operands: Any, batch_axes: Any, *, request: Request, **others: Any) -> Any:
    request = request._replace(axis=tuple(axis + 1 for axis in request.axes))
    fields = reduce_p.bind(jnp.moveaxis(operands[0], batch_axes[0], 0), request=request, **others)
    return fields, [0] * len(fields)


reduce_p.def_impl(partial(xla.apply_primitive, reduce_p))
reduce_p.def_abstract_eval(_describe)
mlir.register_lowering(reduce_p, _lower)
batching.primitive_batchers[reduce_p] = _batch
for _platform, _handler in _native.xla_handlers():
    jax.ffi.register_ffi_target(_TARGET, _handler, platform=_platform)
