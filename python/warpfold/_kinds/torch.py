"""PyTorch tensors, on PyTorch's current stream.

warpfold reads and writes their memory unseen by PyTorch, so it refuses whatever relies on seeing
every operation: tracing, gradients, and tensors whose values are not simply their memory.
"""

from typing import Any

import torch
from torch import _C, Tensor
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.utils.dlpack import to_dlpack

from .._native import Array, Reduction
from .._request import FLOATS
from .kind import NumPyLike

# What `Array` takes: from PyTorch 2.10, the tensor itself. `Tensor.__dlpack__` would double the cost
# of a call, and has nothing to order when the work goes on PyTorch's current stream.
_export = (lambda a: a) if hasattr(Tensor, "__dlpack_c_exchange_api__") else to_dlpack
# The module's stub lacks its allocators, and PyTorch 2.3 cannot import it by name.
_guards: Any = _C._dynamo.guards

# By GPU and handle. `torch.cuda.current_stream` is slow.
_streams: dict[tuple[int, int], Any] = {}


class Torch(NumPyLike):
    def reduce(self, a: Any, reduction: Reduction) -> Any:
        if is_dynamo_compiling():
            return torch.compiler.disable(self.reduce)(a, reduction)
        if _is_tracing():
            raise TypeError(
                "warpfold cannot be traced by torch.jit.trace, make_fx or torch.export, "
                "or run in a fake tensor mode"
            )
        if a.is_neg():
            a = a.resolve_neg()
        source = _borrow(a)
        shape, dtype, strides = reduction.describe(source)
        if (a.requires_grad or forward_ad._current_level >= 0) and dtype in FLOATS:
            _refuse_gradient(a)
        gpu = a.get_device()
        result = _new_empty(a, gpu, shape, strides, getattr(torch, dtype))
        reduction.run_into(source, _export(result), _use_on_stream(a, gpu) if gpu >= 0 else 0)
        return result

    def astype(self, a: Any, dtype: str) -> Any:
        return a.to(getattr(torch, dtype))

    def full_like(self, a: Any, value: Any, shape: tuple[int, ...]) -> Any:
        return a.new_full(shape, value)


def _is_tracing() -> bool:
    """Whether PyTorch is recording operations, to run them again. The cheap questions come first,
    and modes that only watch, such as the FLOP counter, pass."""
    if _C._is_tracing():
        return True
    if not (_C._len_torch_dispatch_stack() or _C._len_torch_function_stack()):
        return False
    modes = _C._TorchDispatchModeKey
    return _C._dispatch_tls_is_dispatch_key_included(_C.DispatchKey.PreDispatch) or any(
        _C._get_dispatch_mode(mode) for mode in (modes.PROXY, modes.FAKE, modes.FUNCTIONAL)
    )


def _borrow(a: Any) -> Array:
    if type(a) is not Tensor and type(a).__torch_dispatch__ is not Tensor.__torch_dispatch__:
        raise TypeError(
            f"warpfold cannot see into a {type(a).__name__}, which redefines PyTorch's "
            "operations: pass the plain tensor that it stands for"
        )
    try:
        storage = a.untyped_storage()
        address, source = storage.data_ptr(), Array(_export(a))
    except RuntimeError as error:
        raise TypeError(
            "warpfold needs a dense tensor with memory of its own, not one that is sparse, "
            "nested or under a torch.func transform"
        ) from error
    if not source.lies_within(address, storage.nbytes()):
        raise BufferError("the tensor's storage has been freed or shrunk")
    return source


def _refuse_gradient(a: Any) -> None:
    """Raises if PyTorch's own op would give its float result a gradient or a tangent."""
    if a.requires_grad and torch.is_grad_enabled():
        cause = "requires a gradient"
    elif forward_ad.unpack_dual(a).tangent is not None:
        cause = "has a forward-mode tangent"
    else:
        return
    raise ValueError(
        f"warpfold has no autograd, and this tensor {cause}: "
        "pass tensor.detach() if the result needs none"
    )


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


KIND = Torch(torch)
