"""CuPy arrays, on CuPy's current stream."""

import concurrent.futures
from collections import deque
from functools import cache
from typing import Any

import cupy

from .._native import Array, Reduction, dtype_named
from .._request import Arguments, Request
from .dlpack import LEGACY_STREAM
from .kind import NumPyLike

# The events of the latest calls. The limit stops a loop that runs ahead of the GPU from hoarding
# memory.
_latest: deque[Any] = deque(maxlen=8)


@cache
def _holder() -> concurrent.futures.Executor:
    return concurrent.futures.ThreadPoolExecutor(1, "warpfold")


def _hold(stream: Any, *arrays: Any) -> None:
    """Keeps `arrays` until the work now on `stream` is done: CuPy's pool knows only the stream that
    allocated a block, and would hand it out again."""
    if stream.ptr > LEGACY_STREAM and stream.is_capturing():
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


class CuPy(NumPyLike):
    def reduce(self, a: Any, arguments: Arguments) -> Any:
        reduction = Reduction(*arguments)
        with cupy.cuda.Device(a.device.id):
            stream = cupy.cuda.get_current_stream()
            handle = stream.ptr or LEGACY_STREAM
            source = Array(a.__dlpack__(stream=handle))
            shape, dtype, _ = reduction.describe(source)
            result = cupy.empty(shape, dtype_named(dtype))
            reduction.run_into(source, result.__dlpack__(stream=handle), handle)
            _hold(stream, a, result)
        return result

    def reduce_with_conversions(self, a: Any, request: Request, initial: Any) -> Any:
        with cupy.cuda.Device(a.device.id):
            result = super().reduce_with_conversions(a, request, initial)
            _hold(cupy.cuda.get_current_stream(), a)
        return result

    def astype(self, a: Any, dtype: str) -> Any:
        return a.astype(dtype_named(dtype), copy=False)


KIND = CuPy(cupy)
