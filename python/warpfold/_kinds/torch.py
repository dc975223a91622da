"""PyTorch tensors. A call that PyTorch has to see goes through an operator. Any other goes straight
to the launch that the operator ends in, which takes a fraction of the time."""

from typing import Any

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active
from torch.autograd import forward_ad

from .._native import Reduction
from .._request import FLOATS, Arguments, Request, dtype_name
from .._torch import operators
from .._torch.launch import NOT_DENSE, launch
from .._torch.tracing import is_tracing
from .kind import NumPyLike


class Torch(NumPyLike):
    def reduce(self, a: Any, arguments: Arguments) -> Any:
        if (
            is_tracing()
            or _are_functorch_transforms_active()
            or a.is_meta
            or (type(a) is not Tensor and _redefines_operators(a))
            or (
                (a.requires_grad or forward_ad._current_level >= 0)
                and _has_derivative(a, arguments)
            )
        ):
            return _through_operator(a, Request(*arguments))
        return launch(a, Reduction(*arguments))

    def astype(self, a: Any, dtype: str) -> Any:
        return a.to(getattr(torch, dtype))

    def full_like(self, a: Any, value: Any, shape: tuple[int, ...]) -> Any:
        return a.new_full(shape, value)


def _has_derivative(a: Any, arguments: Arguments) -> bool:
    """Whether PyTorch's own op would give its result a gradient or a tangent."""
    if a.requires_grad and torch.is_grad_enabled():
        return Reduction(*arguments).result_dtype(dtype_name(a.dtype)) in FLOATS
    return forward_ad.unpack_dual(a).tangent is not None


def _redefines_operators(a: Any) -> bool:
    return type(a).__torch_dispatch__ is not Tensor.__torch_dispatch__


def _through_operator(a: Any, request: Request) -> Any:
    if a.is_nested:
        raise TypeError(NOT_DENSE)
    # The engine recovers from a bad result type, by which time a tracer would have kept the call.
    Reduction(*request).result_dtype(dtype_name(a.dtype))
    return operators.call(a, request._replace(axis=request.resolved_axes(a.ndim)))


KIND = Torch(torch)
