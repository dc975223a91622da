"""CuPy arrays, on CuPy's current stream."""

import concurrent.futures
from collections import deque
from collections.abc import Callable
from functools import cache
from typing import Any

import cupy

from .._companions import Companion
from .._native import Array, List, Reduction, dtype_named
from .._request import Arguments, Request
from .dlpack import LEGACY_STREAM
from .kind import NumPyLike

# The events of the latest calls. The limit stops a loop that runs ahead of the GPU from hoarding
# memory.
_latest: deque[Any] = deque(maxlen=8)


@cache
def _holder() -> concurrent.futures.Executor:
    return concurrent.futures.ThreadPoolExecutor(1, "warpfold")


def _is_capturing(stream: Any) -> bool:
    return bool(stream.ptr > LEGACY_STREAM and stream.is_capturing())


def _hold(stream: Any, *arrays: Any) -> None:
    """Keeps `arrays` until the work now on `stream` is done: CuPy's pool knows only the stream that
    allocated a block, and would hand it out again."""
    if _is_capturing(stream):
        return
    done = stream.record(cupy.cuda.Event(block=True, disable_timing=True))
    try:
        _holder().submit(lambda _arrays: done.synchronize(), arrays)
    except RuntimeError:
        # The main thread has ended, or no thread can be started.
        done.synchronize()
    if len(_latest) == _latest.maxlen:
        _latest[0].synchronize()
    _latest.append(done)


def _run(arrays: list[Any], reduction: Reduction, combine: Callable[..., Any]) -> Any:
    """`combine` makes the native input from the borrowed `arrays`."""
    with cupy.cuda.Device(arrays[0].device.id):
        stream = cupy.cuda.get_current_stream()
        handle = stream.ptr or LEGACY_STREAM
        source = combine(*[Array(a.__dlpack__(stream=handle)) for a in arrays])
        shape, dtype, _ = reduction.describe(source)
        result = cupy.empty(shape, dtype_named(dtype))
        reduction.run_into(source, result.__dlpack__(stream=handle), handle)
        _hold(stream, *arrays, result)
    return result


class CuPy(NumPyLike):
    def reduce(self, a: Any, arguments: Arguments, companion: Companion | None = None) -> Any:
        if companion is None:
            return _run([a], Reduction(*arguments), lambda source: source)
        return _run([a, companion.array], Reduction(*arguments), companion.join)

    def reduce_with_conversions(
        self, a: Any, request: Request, initial: Any, companion: Companion | None = None
    ) -> Any:
        with cupy.cuda.Device(a.device.id):
            result = super().reduce_with_conversions(a, request, initial, companion)
            _hold(cupy.cuda.get_current_stream(), a, companion)
        return result

    def reduce_list(self, arrays: list[Any], request: Request, each: bool) -> Any:
        return _run(arrays, Reduction(*request), lambda *members: List(members, each))

    def place(self, a: Any, request: Request, companion: Companion) -> Companion:
        with cupy.cuda.Device(a.device.id):
            return super().place(a, request, companion)

    def is_beside(self, other: Any, a: Any) -> bool:
        return isinstance(other, cupy.ndarray) and other.device.id == a.device.id

    def can_read(self, a: Any) -> bool:
        return not _is_capturing(cupy.cuda.get_current_stream())

    def from_host(self, array: Any, a: Any) -> Any:
        with cupy.cuda.Device(a.device.id):
            return cupy.asarray(array)

    def astype(self, a: Any, dtype: str) -> Any:
        return a.astype(dtype_named(dtype), copy=False)


KIND = CuPy(cupy)
