"""JAX arrays. A tracer, or an array on several devices, goes through XLA. Any other is reduced at
once, into warpfold's own memory, because JAX's cannot be written to."""

from typing import Any

import jax
import numpy as np

from .._companions import Companion
from .._complex import SPREADS
from .._conversions import result_dtype
from .._fill import check_fill
from .._groups import Groups
from .._jax import enable_x64
from .._jax.arrays import JaxArrays
from .._native import List, Reduction
from .._request import Arguments, Request, dtype_name, is_complex, is_float
from . import dlpack


class Jax(JaxArrays):
    def reduce(self, a: Any, arguments: Arguments, companion: Companion | None = None) -> Any:
        request = _as_jax_allows(Request(*arguments), a)
        if _needs_xla(a, companion):
            return _traced().reduce(a, request, companion)
        reduction = Reduction(*request)
        source = dlpack.borrow(dlpack.export(a), reduction, companion)
        return jax.dlpack.from_dlpack(reduction.run_and_wait(source))

    def reduce_with_conversions(
        self, a: Any, request: Request, initial: Any, companion: Companion | None = None
    ) -> Any:
        request = _as_jax_allows(request, a)
        if not _needs_xla(a, companion):
            # Only the final result may be narrowed to 32 bits.
            with jax.ensure_compile_time_eval(), enable_x64(True):
                result = super().reduce_with_conversions(a, request, initial, companion)
            return result.astype(jax.dtypes.canonicalize_dtype(result.dtype))
        if is_complex(a):
            if request.op in SPREADS:
                return _traced().reduce_complex(self, a, request, companion)
        elif not is_float(dtype_name(a.dtype)):
            return _traced().reduce_integers(a, request, initial, companion)
        return super().reduce_with_conversions(a, request, initial, companion)

    def reduce_list(self, arrays: list[Any], request: Request, each: bool) -> Any:
        if any(map(_needs_xla, arrays)):
            return super().reduce_list(arrays, request, each)
        source = List(list(map(dlpack.export, arrays)), each)
        return jax.dlpack.from_dlpack(Reduction(*request).run_and_wait(source))

    def place(self, a: Any, request: Request, companion: Companion) -> Companion:
        if companion.fill is not None and not is_complex(a):
            # Without `x64` an integer result is narrowed, in which the fill would wrap.
            wanted = result_dtype(request, dtype_name(a.dtype), None)
            check_fill(companion.fill, jax.dtypes.canonicalize_dtype(jax.numpy.dtype(wanted)).name)
        return super().place(a, request, companion)

    def is_beside(self, other: Any, a: Any) -> bool:
        if not isinstance(other, jax.Array):
            return False
        return _needs_xla(a) or _needs_xla(other) or other.devices() == a.devices()

    def can_read(self, a: Any) -> bool:
        return not isinstance(a, jax.core.Tracer)

    def move(self, companion: Companion, a: Any) -> Any:
        indices = companion.array
        if (
            isinstance(companion, Groups)
            and (dtype := jax.dtypes.canonicalize_dtype(indices.dtype)) != indices.dtype
        ):
            # An id that is out of range must not wrap into it.
            indices = indices.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
        return super().move(companion._replace(array=indices), a)

    def from_host(self, array: Any, a: Any) -> Any:
        return jax.numpy.asarray(array) if _needs_xla(a) else jax.device_put(array, *a.devices())


def _as_jax_allows(request: Request, a: Any) -> Request:
    """Without `x64`, floats are rounded straight to 32 bits, and not twice."""
    is_wide = request.dtype in ("float64", "complex128")
    if is_wide and (is_float(dtype_name(a.dtype)) or is_complex(a)):
        return request._replace(dtype=jax.dtypes.canonicalize_dtype(request.dtype).name)
    return request


def _needs_xla(a: Any, companion: Companion | None = None) -> bool:
    if companion is not None and _needs_xla(companion.array):
        return True
    return isinstance(a, jax.core.Tracer) or len(a.sharding.device_set) > 1


def _traced() -> Any:
    """It is imported when it is first needed, so that other calls work with an older JAX."""
    if jax.version.__version_info__ < (0, 6, 2):
        raise TypeError("warpfold needs JAX 0.6.2 or later for jit, grad, vmap and sharded arrays")
    from .._jax import traced

    return traced


KIND = Jax()
