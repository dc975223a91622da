"""Any other DLPack producer. With no stream to share, we follow its work and wait for ours."""

from typing import Any

import numpy as np

from .._companions import Companion
from .._native import Array, Joined, List, Owned, Reduction
from .._request import Arguments, Request
from . import numpy, placement
from .kind import Kind
from .placement import is_on_gpu

LEGACY_STREAM = 1


def export(a: Any) -> Any:
    """`a`'s capsule."""
    stream = LEGACY_STREAM if is_on_gpu(a) else None
    try:
        # Only version 1 can describe read-only memory.
        return a.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError as error:
        # An unknown keyword raises this very class. A subclass is the producer's own refusal.
        if type(error) is not TypeError:
            raise
        return a.__dlpack__(stream=stream)


def borrow(capsule: Any, reduction: Reduction, companion: Companion | None) -> Array | Joined:
    """The native input."""
    source = Array(capsule)
    if companion is None:
        return source
    if isinstance(companion.array, np.ndarray):
        return companion.join(source, numpy.borrow_companion(companion, reduction))
    return companion.join(source, Array(export(companion.array)))


def _export_or_none(a: Any) -> Any:
    """None if only NumPy can read it, as for pyarrow's arrays of bools or with nulls."""
    try:
        return export(a)
    except (TypeError, BufferError):
        if hasattr(a, "__array_namespace__") or not hasattr(a, "__array__"):
            raise
        return None


def _run(like: Any, reduction: Reduction, source: Array | Joined | List) -> Any:
    if hasattr(like, "__array_namespace__"):
        return like.__array_namespace__().from_dlpack(reduction.run_and_wait(source))
    if is_on_gpu(like) or reduction.describe(source)[1] == "bfloat16":
        return reduction.run_and_wait(source)
    return np.asarray(reduction.run_to_numpy(source))


class DLPack(Kind):
    """Without the array API to make a result with, it is NumPy's where NumPy can hold it, and
    otherwise a bare producer. It is never a NumPy scalar, which has no `__dlpack__`."""

    def reduce(self, a: Any, arguments: Arguments, companion: Companion | None = None) -> Any:
        reduction = Reduction(*arguments)
        if (capsule := _export_or_none(a)) is None:
            return np.asarray(numpy.KIND.reduce(a, arguments, companion))
        return _run(a, reduction, borrow(capsule, reduction, companion))

    def reduce_list(self, arrays: list[Any], request: Request, each: bool) -> Any:
        reduction = Reduction(*request)
        members = [_export_or_none(a) or numpy.borrow(a, reduction) for a in arrays]
        return _run(arrays[0], reduction, List(members, each))

    def place(self, a: Any, request: Request, companion: Companion) -> Companion:
        if not is_on_gpu(a):
            return placement.on_host(companion)
        name = type(a).__name__
        if hasattr(companion.array, "__dlpack_device__") and is_on_gpu(companion.array):
            if companion.is_uncounted:
                raise ValueError(f"by= needs groups= for a {name} on a GPU")
            return companion
        if not hasattr(a, "__array_namespace__"):
            raise TypeError(f"warpfold cannot make a {name}: put the {companion.name} on its GPU")
        companion = placement.on_host(companion)
        placement.check(companion, request, a.shape)
        moved = a.__array_namespace__().asarray(placement.dense(companion.array), device=a.device)
        return companion._replace(array=moved)

    def reduce_with_conversions(
        self, a: Any, request: Request, initial: Any, companion: Companion | None = None
    ) -> Any:
        if _export_or_none(a) is None:
            host = a
        elif is_on_gpu(a):
            raise TypeError(
                f"warpfold cannot convert a {type(a).__name__} on a GPU, as {request.op} needs for "
                "initial=, this dtype, or complex64 and complex128 input: pass it through "
                "PyTorch's, CuPy's or JAX's from_dlpack"
            )
        else:
            host = np.from_dlpack(a)
        result = np.asarray(numpy.KIND.reduce_with_conversions(host, request, initial, companion))
        if hasattr(a, "__array_namespace__"):
            return a.__array_namespace__().from_dlpack(result)
        return result

    def split(self, result: Any, fields: int) -> tuple[Any, ...]:
        if isinstance(result, Owned):
            return tuple(map(result.field, range(fields)))
        return super().split(result, fields)


KIND = DLPack()
