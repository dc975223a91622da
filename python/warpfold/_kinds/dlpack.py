"""Any other DLPack producer. With no stream to share, we follow its work and wait for ours."""

from typing import Any

import numpy as np

from .._native import Array, Owned, Reduction
from .._request import Arguments, Request
from . import numpy
from .kind import Kind

LEGACY_STREAM = 1
# DLPack's numbers for CUDA's device memory and its managed memory.
_CUDA = (2, 13)


def export(a: Any) -> Any:
    """`a`'s capsule."""
    stream = LEGACY_STREAM if _is_on_gpu(a) else None
    try:
        # Only version 1 can describe read-only memory.
        return a.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError as error:
        # An unknown keyword raises this very class. A subclass is the producer's own refusal.
        if type(error) is not TypeError:
            raise
        return a.__dlpack__(stream=stream)


def _is_on_gpu(a: Any) -> bool:
    return a.__dlpack_device__()[0] in _CUDA


def _export_or_none(a: Any) -> Any:
    """None if only NumPy can read it, as for pyarrow's arrays of bools or with nulls."""
    try:
        return export(a)
    except (TypeError, BufferError):
        if hasattr(a, "__array_namespace__") or not hasattr(a, "__array__"):
            raise
        return None


class DLPack(Kind):
    """Without the array API to make a result with, it is NumPy's where NumPy can hold it, and
    otherwise a bare producer. It is never a NumPy scalar, which has no `__dlpack__`."""

    def reduce(self, a: Any, arguments: Arguments) -> Any:
        reduction = Reduction(*arguments)
        if (capsule := _export_or_none(a)) is None:
            return np.asarray(numpy.KIND.reduce(a, arguments))
        source = Array(capsule)
        if hasattr(a, "__array_namespace__"):
            return a.__array_namespace__().from_dlpack(reduction.run_and_wait(source))
        if _is_on_gpu(a) or reduction.describe(source)[1] == "bfloat16":
            return reduction.run_and_wait(source)
        return np.asarray(reduction.run_to_numpy(source))

    def reduce_with_conversions(self, a: Any, request: Request, initial: Any) -> Any:
        if _export_or_none(a) is None:
            host = a
        elif _is_on_gpu(a):
            raise TypeError(
                f"warpfold cannot convert a {type(a).__name__} on a GPU, as initial= or this "
                "dtype needs: pass it through PyTorch's, CuPy's or JAX's from_dlpack"
            )
        else:
            host = np.from_dlpack(a)
        result = np.asarray(numpy.KIND.reduce_with_conversions(host, request, initial))
        if hasattr(a, "__array_namespace__"):
            return a.__array_namespace__().from_dlpack(result)
        return result

    def split(self, result: Any, fields: int) -> tuple[Any, ...]:
        if isinstance(result, Owned):
            return tuple(map(result.field, range(fields)))
        return super().split(result, fields)


KIND = DLPack()
