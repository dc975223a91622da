"""How each library's arrays are borrowed, on which stream, and who allocates the result."""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from threading import BoundedSemaphore
from typing import Any

import numpy as np

from ._native import Array, Reduction

Runner = Callable[[Any, Reduction], Any]

_DLPACK_CUDA = (2, 13)
_LEGACY_STREAM = 1


def borrow_numpy(a: Any) -> Array:
    if isinstance(a, np.ma.MaskedArray):
        raise TypeError("warpfold ignores masks: fill with NaN and use a nan* function")
    a = np.asarray(a)
    name = dtype_name(a.dtype)
    # Swapped bytes, and a field of packed records, are the two things that a view cannot describe.
    if not a.dtype.isnative or any(stride % (a.itemsize or 1) for stride in a.strides):
        a = a.astype(a.dtype.newbyteorder("="), order="C")
    # The kernels read a bool as its byte, and a mask made with `view(bool)` may hold any byte.
    if name == "bool" and a.view(np.uint8).max(initial=0) > 1:
        a = np.asarray(a.view(np.uint8) != 0)
    return Array.from_numpy(a, name)


@cache
def dtype_name(dtype: Any) -> str:
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    # NumPy knows this name only once ml_dtypes is imported.
    return dtype if isinstance(dtype, str) and dtype == "bfloat16" else np.dtype(dtype).name


def _run_numpy(a: Any, reduction: Reduction) -> Any:
    source = borrow_numpy(a)
    shape, dtype = reduction.describe(source)
    return np.frombuffer(reduction.run_to_bytes(source), dtype).reshape(shape)[()]


@cache
def _torch_runner() -> Runner:
    import torch

    # `Tensor.__dlpack__` would double the cost of a call, and has nothing to order when the work
    # goes on PyTorch's current stream. Keeping the stream objects saves a little more.
    to_dlpack = torch.utils.dlpack.to_dlpack
    streams: dict[tuple[int, int], Any] = {}

    def run(a: Any, reduction: Reduction) -> Any:
        if a.requires_grad:
            raise ValueError(
                "warpfold has no autograd, and this tensor requires a gradient: "
                "pass tensor.detach() if the result needs none"
            )
        if a.is_neg():
            a = a.resolve_neg()
        source = Array(to_dlpack(a))
        shape, dtype = reduction.describe(source)
        result = a.new_empty(shape, dtype=getattr(torch, dtype))
        handle = 0
        if a.is_cuda:
            gpu = a.get_device()
            handle = torch._C._cuda_getCurrentRawStream(gpu)
            if (stream := streams.get((gpu, handle))) is None:
                stream = streams[gpu, handle] = torch.cuda.current_stream(gpu)
            # The allocator now keeps the memory for this stream's work, even if `a` is dropped.
            a.record_stream(stream)
        reduction.run_into(source, to_dlpack(result), handle)
        return result

    return run


@cache
def _cupy_runner() -> Runner:
    import cupy

    # CuPy's pool knows only the stream that allocated a block, so a thread holds both arrays until
    # the kernel is done. The limit stops a loop that runs ahead of the GPU from hoarding memory.
    holder = ThreadPoolExecutor(1, "warpfold")
    room = BoundedSemaphore(8)

    def hold(done: Any, *arrays: Any) -> None:
        try:
            done.synchronize()
        finally:
            room.release()

    def run(a: Any, reduction: Reduction) -> Any:
        with cupy.cuda.Device(a.device.id):
            stream = cupy.cuda.get_current_stream()
            handle = stream.ptr or _LEGACY_STREAM
            source = Array(a.__dlpack__(stream=handle))
            result = cupy.empty(*reduction.describe(source))
            reduction.run_into(source, result.__dlpack__(stream=handle), handle)
            if handle == _LEGACY_STREAM or not stream.is_capturing():
                done = stream.record(cupy.cuda.Event(block=True, disable_timing=True))
                room.acquire()
                holder.submit(hold, done, a, result)
        return result

    return run


def _run_dlpack(from_dlpack: Callable[[Any], Any], a: Any, reduction: Reduction) -> Any:
    """For a library with no current stream to share: order after its work, and wait for ours."""
    stream = _LEGACY_STREAM if a.__dlpack_device__()[0] in _DLPACK_CUDA else None
    return from_dlpack(reduction.run_and_wait(Array(a.__dlpack__(stream=stream))))


def _run_jax(a: Any, reduction: Reduction) -> Any:
    import jax

    if isinstance(a, jax.core.Tracer):
        raise TypeError("warpfold has no autograd and cannot be traced by jit, grad or vmap")
    return _run_dlpack(jax.dlpack.from_dlpack, a, reduction)


def _run_standard(a: Any, reduction: Reduction) -> Any:
    return _run_dlpack(a.__array_namespace__().from_dlpack, a, reduction)


def _choose(a: Any) -> Runner:
    def is_a(module: str, name: str) -> bool:
        return isinstance(a, getattr(sys.modules.get(module), name, ()))

    if is_a("torch", "Tensor"):
        return _torch_runner()
    if is_a("cupy", "ndarray"):
        return _cupy_runner()
    if is_a("jax", "Array"):
        return _run_jax
    if is_a("dask.array", "Array"):
        raise TypeError("this would load the whole Dask array: use warpfold.dask")
    if isinstance(a, np.ndarray) or not hasattr(a, "__dlpack__"):
        return _run_numpy
    if hasattr(a, "__array_namespace__"):
        return _run_standard
    # Its library offers no way to make an array, so the result is a DLPack producer too.
    return partial(_run_dlpack, lambda result: result)


_runners: dict[type, Runner] = {}


def reduce(a: Any, request: Any, fields: int) -> Any:
    """The engine for arrays in memory; see `_functions.Engine`."""
    if (run := _runners.get(type(a))) is None:
        run = _runners[type(a)] = _choose(a)
    result = run(a, Reduction(*request))
    if not fields:
        return result
    if isinstance(result, np.ndarray):
        return tuple(np.moveaxis(result, -1, 0))
    return tuple(result[..., field] for field in range(fields))
