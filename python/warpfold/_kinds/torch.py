"""PyTorch tensors. A call that PyTorch has to see goes through an operator. Any other goes straight
to the launch that the operator ends in, which takes a fraction of the time."""

from operator import attrgetter
from typing import Any

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active, _functorch
from torch.autograd import forward_ad

from .._companions import Companion, common_shape, native_dtype
from .._native import Reduction
from .._request import FLOATS, Arguments, Request, dtype_name
from .._second import Second
from .._torch import operators
from .._torch.launch import NOT_DENSE, launch, launch_list
from .._torch.tracing import is_tracing
from .kind import NumPyLike


class Torch(NumPyLike):
    def reduce(self, a: Any, arguments: Arguments, companion: Companion | None = None) -> Any:
        if (
            is_tracing()
            or _are_functorch_transforms_active()
            or a.is_meta
            or (type(a) is not Tensor and _redefines_operators(a))
            or (
                (a.requires_grad or forward_ad._current_level >= 0)
                and _has_derivative(a, a, arguments, companion)
            )
            or (companion is not None and _must_be_seen(a, arguments, companion))
        ):
            return _through_operator(a, Request(*arguments), companion)
        return launch(a, Reduction(*arguments), companion)

    def reduce_list(self, arrays: list[Any], request: Request, each: bool) -> Any:
        if (
            is_tracing()
            or _are_functorch_transforms_active()
            or arrays[0].is_meta
            or any(
                map(
                    _redefines_operators, dict(zip(map(type, arrays), arrays, strict=True)).values()
                )
            )
            or forward_ad._current_level >= 0
            or (torch.is_grad_enabled() and any(map(attrgetter("requires_grad"), arrays)))
        ):
            return super().reduce_list(arrays, request, each)
        return launch_list(arrays, Reduction(*request), each)

    def place(self, a: Any, request: Request, companion: Companion) -> Companion:
        array = companion.array
        # Indices that can be read are checked on their way.
        if (
            isinstance(array, Tensor)
            and array.is_cpu
            and (isinstance(companion, Second) or not self.can_read(array))
        ):
            companion = companion._replace(array=array.to(a.device))
        return super().place(a, request, companion)

    def is_beside(self, other: Any, a: Any) -> bool:
        return isinstance(other, Tensor) and other.device == a.device

    def can_read(self, a: Any) -> bool:
        while _functorch.is_functorch_wrapped_tensor(a):
            if _functorch.is_batchedtensor(a):
                return False
            a = _functorch.get_unwrapped(a)
        if is_tracing() or a.is_meta:
            return False
        return not (a.is_cuda and torch.cuda.is_current_stream_capturing())

    def from_host(self, array: Any, a: Any) -> Any:
        return torch.tensor(array, device=a.device)

    def astype(self, a: Any, dtype: str) -> Any:
        return a.to(getattr(torch, dtype))

    def to_parts(self, a: Any) -> Any:
        return torch.view_as_real(a.resolve_conj())

    def from_parts(self, parts: Any) -> Any:
        return torch.view_as_complex(parts)

    def full_like(self, a: Any, value: Any, shape: tuple[int, ...]) -> Any:
        return a.new_full(shape, value)


def _has_derivative(
    against: Any, a: Any, arguments: Arguments, companion: Companion | None
) -> bool:
    """Whether PyTorch's own op would give its result a gradient or a tangent `against` an operand."""
    if against.requires_grad and torch.is_grad_enabled():
        return native_dtype(Request(*arguments), dtype_name(a.dtype), companion) in FLOATS
    return forward_ad.unpack_dual(against).tangent is not None


def _must_be_seen(a: Any, arguments: Arguments, companion: Companion) -> bool:
    """Whether the companion alone makes it a call that PyTorch has to see."""
    return _redefines_operators(companion.array) or (
        companion.is_operand and _has_derivative(companion.array, a, arguments, companion)
    )


def _redefines_operators(a: Any) -> bool:
    return type(a).__torch_dispatch__ is not Tensor.__torch_dispatch__


def _through_operator(a: Any, request: Request, companion: Companion | None) -> Any:
    if a.is_nested or (companion is not None and companion.array.is_nested):
        raise TypeError(NOT_DENSE)
    # The engine recovers from a bad result type, by which time a tracer would have kept the call.
    native_dtype(request, dtype_name(a.dtype), companion)
    axes = request.resolved_axes(len(common_shape(a.shape, companion)))
    return operators.call(a, request._replace(axis=axes), companion)


KIND = Torch(torch)
