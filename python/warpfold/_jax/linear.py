"""The two linear maps between rows and their groups, each the transpose of the other. JAX would
transpose a gather into a scatter that adds floats atomically, where this has warpfold's sum."""

from functools import partial
from typing import Any

import jax
import jax.extend
import jax.numpy as jnp
from jax.interpreters import ad, batching, mlir, xla

from .._groups import Groups
from .._request import Request, dtype_name
from .primitive import bind, one_by_one, varying_alike

# `sharded` is the mesh axis, if any, that the result has along `axis`.
_move_p = jax.extend.core.Primitive("warpfold_move")


def spread(values: Any, ids: Any, axis: int) -> Any:
    """See `_gradients.Framework`."""
    operands = varying_alike(values, ids)
    return _move_p.bind(*operands, to_rows=True, axis=axis, groups=values.shape[axis], sharded=None)


def collect(a: Any, ids: Any, axis: int, groups: int) -> Any:
    """See `_gradients.Framework`."""
    operands = varying_alike(a, ids)
    return _move_p.bind(*operands, to_rows=False, axis=axis, groups=groups, sharded=None)


def _compute(a: Any, ids: Any, *, to_rows: bool, axis: int, groups: int, sharded: Any) -> Any:
    if to_rows:
        padding = [(0, int(each == axis)) for each in range(a.ndim)]
        return jnp.take(jnp.pad(a, padding), ids, axis, mode="clip")
    request = Request("sum", False, (axis,), True, dtype_name(a.dtype), 0.0, False)
    return bind(a, request, a.dtype, Groups(ids, True, groups, None))[0]


def _lower(context: Any, a: Any, ids: Any, **options: Any) -> Any:
    def compute(a: Any, ids: Any) -> Any:
        if not (options["to_rows"] and jax.sharding.get_abstract_mesh().explicit_axes):
            return _compute(a, ids, **options)
        # JAX does not guess the sharding of a gather.
        sharding = context.avals_out[0].sharding
        return jax.sharding.auto_axes(partial(_compute, **options), out_sharding=sharding)(a, ids)

    return mlir.lower_fun(compute, multiple_results=False)(context, a, ids)


def _describe(a: Any, ids: Any, *, to_rows: bool, axis: int, groups: int, sharded: Any) -> Any:
    shape, names = list(a.shape), list(a.sharding.spec)
    shape[axis], names[axis] = ids.shape[0] if to_rows else groups, sharded
    sharding = a.sharding.update(spec=jax.sharding.PartitionSpec(*names))
    return a.update(shape=tuple(shape), weak_type=False, sharding=sharding)


def _transpose(gradient: Any, a: Any, ids: Any, **options: Any) -> Any:
    options.update(to_rows=not options["to_rows"], sharded=a.aval.sharding.spec[options["axis"]])
    return _move_p.bind(ad.instantiate_zeros(gradient), ids, **options), None


def _batch(operands: Any, batch_axes: Any, **options: Any) -> Any:
    if batch_axes[1] is not None:
        return one_by_one(partial(_move_p.bind, **options), operands, batch_axes), 0
    options["axis"] += 1
    return _move_p.bind(jnp.moveaxis(operands[0], batch_axes[0], 0), operands[1], **options), 0


_move_p.def_impl(partial(xla.apply_primitive, _move_p))
_move_p.def_abstract_eval(_describe)
mlir.register_lowering(_move_p, _lower)
ad.defjvp(_move_p, lambda tangent, _, ids, **options: _move_p.bind(tangent, ids, **options), None)
ad.primitive_transposes[_move_p] = _transpose
batching.primitive_batchers[_move_p] = _batch
