"""JAX arrays. They cannot be written to, so the result is in warpfold's own memory."""

from typing import Any

import jax
import jax.experimental

from .._native import Array, Reduction
from .._request import Request
from . import dlpack
from .kind import NumPyLike

# It left `jax.experimental` in JAX 0.8.
_enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64


class Jax(NumPyLike):
    def reduce(self, a: Any, reduction: Reduction) -> Any:
        if isinstance(a, jax.core.Tracer):
            raise TypeError("warpfold has no autograd and cannot be traced by jit, grad or vmap")
        return jax.dlpack.from_dlpack(reduction.run_and_wait(Array(dlpack.export(a))))

    def reduce_with_conversions(self, a: Any, request: Request, initial: Any) -> Any:
        # Only the final result may be narrowed to 32 bits.
        with _enable_x64(True):
            result = super().reduce_with_conversions(a, request, initial)
        return result.astype(jax.dtypes.canonicalize_dtype(result.dtype))


KIND = Jax(jax.numpy)
