"""Reducing the memory of a tensor on PyTorch's current stream, unseen by PyTorch."""

from collections import deque
from itertools import repeat
from typing import Any

import torch
from torch import _C, Tensor, UntypedStorage
from torch.compiler import is_dynamo_compiling
from torch.utils.dlpack import to_dlpack

from .._companions import Companion
from .._native import Array, List, Reduction, Shards

NOT_DENSE = "warpfold needs a dense tensor with memory of its own, not one that is sparse or nested"
_FREED = "the tensor's storage has been freed or shrunk"

# What `Array` takes: from PyTorch 2.10, the tensor itself. `Tensor.__dlpack__` would double the cost
# of a call, and has nothing to order when the work goes on PyTorch's current stream.
_export = (lambda a: a) if hasattr(Tensor, "__dlpack_c_exchange_api__") else to_dlpack
# The module's stub lacks its allocators, and PyTorch 2.3 cannot import it by name.
_guards: Any = _C._dynamo.guards

# By GPU and handle. `torch.cuda.current_stream` is slow.
_streams: dict[tuple[int, int], Any] = {}


def launch(a: Any, reduction: Reduction, companion: Companion | None = None) -> Any:
    """The result, with any fields along its last axis."""
    # Where `torch.compile` has given up on a caller, it still tries each function that is called.
    if is_dynamo_compiling():
        return torch.compiler.disable(launch)(a, reduction, companion)
    if a.is_neg():
        a = a.resolve_neg()
    source: Any = _borrow(a)
    gpu = a.get_device()
    if companion is not None:
        array = companion.array.resolve_neg()
        source = companion.join(source, _borrow(array))
        if gpu >= 0:
            _use_on_stream(array, gpu)
    shape, dtype, strides = reduction.describe(source)
    result = _new_empty(a, gpu, shape, strides, getattr(torch, dtype))
    reduction.run_into(source, _export(result), _use_on_stream(a, gpu) if gpu >= 0 else 0)
    return result


def launch_list(tensors: list[Any], reduction: Reduction | Shards, each: bool) -> Any:
    """As `launch`, for one tensor or more. `map` keeps the loops over them out of Python."""
    if is_dynamo_compiling():
        return torch.compiler.disable(launch_list)(tensors, reduction, each)
    if any(map(Tensor.is_neg, tensors)):
        tensors = list(map(Tensor.resolve_neg, tensors))
    try:
        storages = list(map(Tensor.untyped_storage, tensors))
        addresses = list(map(UntypedStorage.data_ptr, storages))
        source = List(list(map(_export, tensors)) if _export is to_dlpack else tensors, each)
    except RuntimeError as error:
        raise TypeError(NOT_DENSE) from error
    if not source.lies_within(addresses, list(map(UntypedStorage.nbytes, storages))):
        raise BufferError(_FREED)
    shape, dtype, strides = reduction.describe(source)
    gpu = tensors[0].get_device()
    result = _new_empty(tensors[0], gpu, shape, strides, getattr(torch, dtype))
    handle = _use_on_stream(tensors[0], gpu) if gpu >= 0 else 0
    reduction.run_into(source, _export(result), handle)
    if gpu >= 0:
        # The GPU is at work meanwhile.
        try:
            deque(map(Tensor.record_stream, tensors, repeat(_streams[gpu, handle])), maxlen=0)
        except RuntimeError:
            for a in tensors:
                _use_on_stream(a, gpu)
    return result


def _borrow(a: Any) -> Array:
    try:
        storage = a.untyped_storage()
        address, source = storage.data_ptr(), Array(_export(a))
    except RuntimeError as error:
        raise TypeError(NOT_DENSE) from error
    if not source.lies_within(address, storage.nbytes()):
        raise BufferError(_FREED)
    return source


def _new_empty(
    a: Any, gpu: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: Any
) -> Any:
    """As `a.new_empty`. The allocators of `torch.compile`'s code take under half its time, but
    make only plain tensors, and only on the current GPU."""
    if type(a) is Tensor:
        if gpu < 0:
            return _guards._empty_strided_cpu(shape, strides, dtype)
        if gpu == _C._cuda_getDevice():
            return _guards._empty_strided_cuda(shape, strides, dtype)
    return a.new_empty(size=shape, dtype=dtype)


def _use_on_stream(a: Any, gpu: int) -> int:
    """The current stream's handle. PyTorch now keeps `a`'s memory for that stream's work."""
    handle: int = _C._cuda_getCurrentRawStream(gpu)
    if (stream := _streams.get((gpu, handle))) is None:
        stream = _streams[gpu, handle] = torch.cuda.current_stream(gpu)
    try:
        a.record_stream(stream)
    except RuntimeError:
        # The cudaMallocAsync allocator refuses another library's memory, where the default one
        # ignores it. PyTorch can resize only its own.
        if a.untyped_storage().resizable():
            raise
    return handle
