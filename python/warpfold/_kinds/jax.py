"""JAX arrays. A tracer, or an array on several devices, goes through XLA. Any other is reduced at
once, into warpfold's own memory, because JAX's cannot be written to."""

from typing import Any

import jax

from .._jax import enable_x64
from .._native import Array, Reduction
from .._request import Arguments, Request, dtype_name, is_float
from . import dlpack
from .kind import NumPyLike


class Jax(NumPyLike):
    def reduce(self, a: Any, arguments: Arguments) -> Any:
        if _needs_xla(a):
            return _traced().reduce(a, Request(*arguments))
        return jax.dlpack.from_dlpack(Reduction(*arguments).run_and_wait(Array(dlpack.export(a))))

    def reduce_with_conversions(self, a: Any, request: Request, initial: Any) -> Any:
        if not _needs_xla(a):
            # Only the final result may be narrowed to 32 bits.
            with jax.ensure_compile_time_eval(), enable_x64(True):
                result = super().reduce_with_conversions(a, request, initial)
            return result.astype(jax.dtypes.canonicalize_dtype(result.dtype))
        if not is_float(dtype_name(a.dtype)):
            return _traced().reduce_integers(a, request, initial)
        if request.dtype == "float64":
            request = request._replace(dtype=jax.dtypes.canonicalize_dtype("float64").name)
        return super().reduce_with_conversions(a, request, initial)


def _needs_xla(a: Any) -> bool:
    return isinstance(a, jax.core.Tracer) or len(a.sharding.device_set) > 1


def _traced() -> Any:
    """It is imported when it is first needed, so that other calls work with an older JAX."""
    if jax.version.__version_info__ < (0, 6, 2):
        raise TypeError("warpfold needs JAX 0.6.2 or later for jit, grad, vmap and sharded arrays")
    from .._jax import traced

    return traced


KIND = Jax(jax.numpy)
