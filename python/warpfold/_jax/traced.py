"""Calls on JAX's tracers, and their derivatives."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from .. import _companions, _complex, _conversions, _gradients, _ranks
from .._companions import Companion
from .._request import Request, dtype_name, is_float
from . import linear
from .primitive import bind


def reduce(a: Any, request: Request, companion: Companion | None) -> Any:
    """The native reduction. Fields come as a tuple."""
    if request.ranks is not None and isinstance(request.ranks.q, tuple):
        return _ranks.one_at_a_time(
            jnp, request.ranks, lambda one: reduce(a, request._replace(ranks=one), companion)
        )
    request = _companions.resolve(request, a.shape, dtype_name(a.dtype), companion)
    dtype = jax.dtypes.canonicalize_dtype(jnp.dtype(request.dtype))
    has_floats = any(
        is_float(dtype_name(each.dtype)) for each in _companions.operands(a, companion)
    )
    function = _differentiable if has_floats and is_float(str(request.dtype)) else _bind
    if companion is None:
        fields = function(request, dtype, None, a, None)
    else:
        fields = function(request, dtype, companion._replace(array=None), a, companion.array)
    return tuple(fields) if len(fields) > 1 else fields[0]


def reduce_integers(a: Any, request: Request, initial: Any, companion: Companion | None) -> Any:
    """With conversions, which need 64 bits and so take place inside the primitive."""
    source, shape = (
        dtype_name(a.dtype),
        a.shape if initial is None or companion is not None else (1,) * a.ndim,
    )
    unfilled = None if companion is None else companion._replace(fill=None)
    checked = _companions.resolve(request._replace(dtype=None), shape, source, unfilled)
    wanted = _conversions.result_dtype(request, source, companion)
    dtype = jax.dtypes.canonicalize_dtype(jnp.dtype(wanted))
    initial = None if initial is None else _conversions.as_element(initial, wanted)
    return bind(a, checked._replace(dtype=wanted), dtype, companion, initial)[0]


def reduce_complex(
    arrays: _complex.Arrays, a: Any, request: Request, companion: Companion | None
) -> Any:
    """For var and std, whose parts are joined in 64 bits, and so inside the primitive."""
    request = _complex.resolve(request, a.ndim, dtype_name(a.dtype), companion)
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

    def reduce(self, a: Any, request: Request, companion: Companion | None) -> Any:
        return reduce(a, request, companion)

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


def _bind(request: Request, dtype: Any, bare: Companion | None, a: Any, array: Any) -> Any:
    """`bare` is the part of the companion that is not traced."""
    if not is_float(dtype.name):
        a = jax.lax.stop_gradient(a)
    return bind(jnp.asarray(a), request, dtype, _with_array(bare, array))


def _with_array(bare: Companion | None, array: Any) -> Companion | None:
    # A Python number arrives as it is.
    return None if bare is None else bare._replace(array=jnp.asarray(array))


def _jvp(request: Request, dtype: Any, bare: Companion | None, operands: Any, tangents: Any) -> Any:
    fields = _differentiable(request, dtype, bare, *operands)
    a, companion = jnp.asarray(operands[0]), _with_array(bare, operands[1])
    # A constant operand adds no term, in which an infinite slope would make a NaN of its zeros.
    tangents = [
        None if t is None or isinstance(t, SymbolicZero) or _is_of_integers(t) else jnp.asarray(t)
        for t in tangents
    ]
    is_still = all(tangent is None for tangent in tangents)
    # The rules mix float types on purpose, even if the caller has forbidden that in its own code.
    with jax.numpy_dtype_promotion("standard"):
        at = _gradients.point(_Jax(), request._replace(dtype=dtype.name), a, companion)
        return fields, [
            jnp.zeros_like(field)
            if is_still or _gradients.is_constant(request.op, index)
            else _gradients.push_forward(at, index, tangents)
            for index, field in enumerate(fields)
        ]


def _is_of_integers(tangent: Any) -> bool:
    return bool(getattr(tangent, "dtype", None) == jax.dtypes.float0)


_differentiable = jax.custom_jvp(_bind, nondiff_argnums=(0, 1, 2))
_differentiable.defjvp(_jvp, symbolic_zeros=True)
