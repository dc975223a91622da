"""Calls on JAX's tracers, and their derivatives."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from .. import _complex, _conversions, _gradients, _groups
from .._groups import Groups
from .._request import Request, dtype_name, is_float
from . import linear
from .primitive import bind


def reduce(a: Any, request: Request, groups: Groups | None) -> Any:
    """The native reduction. Fields come as a tuple."""
    request = _groups.resolve(request, a.shape, dtype_name(a.dtype), groups)
    dtype = jax.dtypes.canonicalize_dtype(jnp.dtype(request.dtype))
    is_differentiable = is_float(dtype_name(a.dtype)) and is_float(str(request.dtype))
    cut, indices = (
        (None, None) if groups is None else (groups._replace(indices=None), groups.indices)
    )
    fields = (_differentiable if is_differentiable else _bind)(request, dtype, cut, a, indices)
    return tuple(fields) if len(fields) > 1 else fields[0]


def reduce_integers(a: Any, request: Request, initial: Any, groups: Groups | None) -> Any:
    """With conversions, which need 64 bits and so take place inside the primitive."""
    source, shape = dtype_name(a.dtype), a.shape if initial is None else (1,) * a.ndim
    unfilled = None if groups is None else groups._replace(fill=None)
    checked = _groups.resolve(request._replace(dtype=None), shape, source, unfilled)
    wanted = _conversions.result_dtype(request, source)
    dtype = jax.dtypes.canonicalize_dtype(jnp.dtype(wanted))
    initial = None if initial is None else _conversions.as_element(initial, wanted)
    return bind(a, checked._replace(dtype=wanted), dtype, groups, initial)[0]


def reduce_complex(arrays: _complex.Arrays, a: Any, request: Request, groups: Groups | None) -> Any:
    """For var and std, whose parts are joined in 64 bits, and so inside the primitive."""
    request = _complex.resolve(request, a.ndim, dtype_name(a.dtype), groups)
    # This raises what the lowering would.
    request._replace(dtype=None).resolve(a.shape, "float32")
    return _joined(arrays, request, a)


def _bind_joined(arrays: _complex.Arrays, request: Request, a: Any) -> Any:
    return bind(a, request, jnp.dtype(request.dtype), None)[0]


_joined = jax.custom_jvp(_bind_joined, nondiff_argnums=(0, 1))


@_joined.defjvp  # type: ignore[untyped-decorator]
def _joined_jvp(arrays: _complex.Arrays, request: Request, operands: Any, tangents: Any) -> Any:
    """The same steps outside the primitive may have only 32 bits, which will do for a tangent."""
    steps = partial(_complex.reduce, arrays, request=request, initial=None)
    operands, tangents = jax.tree.map(jnp.asarray, (operands, tangents))
    return _joined(arrays, request, *operands), jax.jvp(steps, operands, tangents)[1]


class _Jax:
    """See `_gradients.Framework`."""

    library: Any = jnp

    def reduce(self, a: Any, request: Request, groups: Groups | None) -> Any:
        return reduce(a, request, groups)

    def spread(self, values: Any, ids: Any, axis: int) -> Any:
        return linear.spread(values, ids, axis)

    def collect(self, a: Any, ids: Any, axis: int, groups: int) -> Any:
        return linear.collect(a, ids, axis, groups)

    def astype(self, a: Any, dtype: Any) -> Any:
        return a.astype(dtype)

    def detach(self, a: Any) -> Any:
        return jax.lax.stop_gradient(a)

    def full(self, like: Any, value: Any, dtype: Any) -> Any:
        # A count may not fit in JAX's integers.
        return jnp.full((1,) * like.ndim, float(value) if isinstance(value, int) else value, dtype)

    def arange(self, like: Any, length: int) -> Any:
        return jnp.arange(length)

    def sum(self, a: Any, axes: tuple[int, ...]) -> Any:
        return a.sum(axes, keepdims=True)

    def softmax(self, a: Any, axes: tuple[int, ...]) -> Any:
        return jax.nn.softmax(a.astype(jnp.promote_types(a.dtype, jnp.float32)), axes)

    def may_be_compiled(self) -> bool:
        return True


def _bind(request: Request, dtype: Any, cut: Groups | None, a: Any, indices: Any) -> Any:
    """`cut` is the part of the groups that is not traced."""
    if not is_float(dtype.name):
        a = jax.lax.stop_gradient(a)
    return bind(a, request, dtype, None if cut is None else cut._replace(indices=indices))


_differentiable = jax.custom_jvp(_bind, nondiff_argnums=(0, 1, 2))


@_differentiable.defjvp  # type: ignore[untyped-decorator]
def _jvp(request: Request, dtype: Any, cut: Groups | None, operands: Any, tangents: Any) -> Any:
    fields = _differentiable(request, dtype, cut, *operands)
    groups = None if cut is None else cut._replace(indices=operands[1], fill=None)
    # A Python number arrives as it is.
    operands, tangents = jax.tree.map(jnp.asarray, (operands[:1], tangents[:1]))
    # The rules mix float types on purpose, even if the caller has forbidden that in its own code.
    with jax.numpy_dtype_promotion("standard"):
        at = _gradients.Point(_Jax(), request._replace(dtype=dtype.name), operands, groups)
        return fields, [
            jnp.zeros_like(field)
            if _gradients.is_constant(request.op, index)
            else _gradients.push_forward(at, index, tangents)
            for index, field in enumerate(fields)
        ]
