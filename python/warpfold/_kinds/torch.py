"""PyTorch tensors. A call that PyTorch has to see goes through an operator. Any other goes straight
to the launch that the operator ends in, which takes a fraction of the time."""

from operator import attrgetter
from typing import Any

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active, _functorch
from torch.autograd import forward_ad

from .._groups import Groups
from .._native import Reduction
from .._request import FLOATS, Arguments, Request, dtype_name
from .._torch import operators
from .._torch.launch import NOT_DENSE, launch, launch_list
from .._torch.tracing import is_tracing
from .kind import NumPyLike


class Torch(NumPyLike):
    def reduce(self, a: Any, arguments: Arguments, groups: Groups | None = None) -> Any:
        if (
            is_tracing()
            or _are_functorch_transforms_active()
            or a.is_meta
            or (type(a) is not Tensor and _redefines_operators(a))
            or (
                (a.requires_grad or forward_ad._current_level >= 0)
                and _has_derivative(a, arguments)
            )
            or (groups is not None and _redefines_operators(groups.indices))
        ):
            return _through_operator(a, Request(*arguments), groups)
        return launch(a, Reduction(*arguments), groups)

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

    def place(self, a: Any, request: Request, groups: Groups) -> Groups:
        indices = groups.indices
        if isinstance(indices, Tensor) and indices.is_cpu and not self.can_read(indices):
            groups = groups._replace(indices=indices.to(a.device))
        return super().place(a, request, groups)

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

    def from_host(self, indices: Any, a: Any) -> Any:
        return torch.tensor(indices, device=a.device)

    def astype(self, a: Any, dtype: str) -> Any:
        return a.to(getattr(torch, dtype))

    def to_parts(self, a: Any) -> Any:
        return torch.view_as_real(a.resolve_conj())

    def from_parts(self, parts: Any) -> Any:
        return torch.view_as_complex(parts)

    def full_like(self, a: Any, value: Any, shape: tuple[int, ...]) -> Any:
        return a.new_full(shape, value)


def _has_derivative(a: Any, arguments: Arguments) -> bool:
    """Whether PyTorch's own op would give its result a gradient or a tangent."""
    if a.requires_grad and torch.is_grad_enabled():
        return Reduction(*arguments).result_dtype(dtype_name(a.dtype)) in FLOATS
    return forward_ad.unpack_dual(a).tangent is not None


def _redefines_operators(a: Any) -> bool:
    return type(a).__torch_dispatch__ is not Tensor.__torch_dispatch__


def _through_operator(a: Any, request: Request, groups: Groups | None) -> Any:
    if a.is_nested:
        raise TypeError(NOT_DENSE)
    # The engine recovers from a bad result type, by which time a tracer would have kept the call.
    Reduction(*request).result_dtype(dtype_name(a.dtype))
    return operators.call(a, request._replace(axis=request.resolved_axes(a.ndim)), groups)


KIND = Torch(torch)
