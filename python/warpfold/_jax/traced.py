"""Calls on JAX's tracers, and their derivatives."""

from typing import Any

import jax
import jax.numpy as jnp

from .. import _conversions, _gradients
from .._request import Request, dtype_name, is_float
from .primitive import reduce_p


def reduce(a: Any, request: Request) -> Any:
    """The native reduction. Fields come as a tuple."""
    request = request.resolve(a.shape, dtype_name(a.dtype))
    dtype = jax.dtypes.canonicalize_dtype(jnp.dtype(request.dtype))
    is_differentiable = is_float(dtype_name(a.dtype)) and is_float(str(request.dtype))
    fields = (_differentiable if is_differentiable else _bind)(request, dtype, a)
    return tuple(fields) if len(fields) > 1 else fields[0]


def reduce_integers(a: Any, request: Request, initial: Any) -> Any:
    """With conversions, which need 64 bits and so take place inside the primitive."""
    checked = request._replace(dtype=None)
    checked = checked.resolve(a.shape if initial is None else (1,) * a.ndim, dtype_name(a.dtype))
    wanted = _conversions.result_dtype(request, dtype_name(a.dtype))
    (result,) = reduce_p.bind(
        a,
        request=checked._replace(dtype=wanted),
        initial=None if initial is None else _conversions.as_element(initial, wanted),
        dtype=jax.dtypes.canonicalize_dtype(jnp.dtype(wanted)),
    )
    return result


class _Jax:
    """See `_gradients.Framework`."""

    library: Any = jnp

    def reduce(self, a: Any, request: Request) -> Any:
        return reduce(a, request)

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


def _bind(request: Request, dtype: Any, *operands: Any) -> Any:
    if not is_float(dtype.name):
        operands = jax.lax.stop_gradient(operands)
    return reduce_p.bind(*operands, request=request, initial=None, dtype=dtype)


_differentiable = jax.custom_jvp(_bind, nondiff_argnums=(0, 1))


@_differentiable.defjvp  # type: ignore[untyped-decorator]
def _jvp(request: Request, dtype: Any, operands: Any, tangents: Any) -> Any:
    fields = _differentiable(request, dtype, *operands)
    # A Python number arrives as it is.
    operands, tangents = jax.tree.map(jnp.asarray, (operands, tangents))
    # The rules mix float types on purpose, even if the caller has forbidden that in its own code.
    with jax.numpy_dtype_promotion("standard"):
        at = _gradients.Point(_Jax(), request._replace(dtype=dtype.name), operands)
        return fields, [
            jnp.zeros_like(field)
            if _gradients.is_constant(request.op, index)
            else _gradients.push_forward(at, index, tangents)
            for index, field in enumerate(fields)
        ]
