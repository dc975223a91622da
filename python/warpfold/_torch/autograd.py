"""The operators' derivatives, in both of autograd's modes."""

from collections.abc import Callable
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd.forward_ad import _set_fwd_grad_enabled, unpack_dual

from .. import _gradients
from .._companions import Companion, common_shape
from .._groups import Groups
from .._request import Request, dtype_name
from .tracing import is_tracing


class Torch:
    """See `_gradients.Framework`."""

    library: Any = torch

    def __init__(self, call: Callable[..., Any], spread: Callable[..., Any]) -> None:
        self._call, self._spread = call, spread

    def reduce(self, a: Any, request: Request, companion: Companion | None) -> Any:
        return self._call(a, request, companion)

    def spread(self, values: Any, ids: Any, axis: int) -> Any:
        return self._spread(values, ids, axis)

    def collect(self, a: Any, ids: Any, axis: int, groups: int) -> Any:
        request = Request("sum", False, (axis,), True, None, 0.0, False)
        return self._call(a, request, Groups(ids, True, groups, None))

    def astype(self, a: Any, dtype: Any) -> Any:
        return a.to(dtype)

    def detach(self, a: Any) -> Any:
        return a.detach()

    def full(self, like: Any, value: Any, dtype: Any) -> Any:
        return torch.full((1,) * like.ndim, value, dtype=dtype, device=like.device)

    def arange(self, like: Any, length: int) -> Any:
        return torch.arange(length, device=like.device)

    def sum(self, a: Any, axes: tuple[int, ...]) -> Any:
        # To PyTorch no axes means all of them.
        return a.sum(axes, keepdim=True) if axes else a

    def softmax(self, a: Any, axes: tuple[int, ...]) -> Any:
        if not axes:
            return a.unsqueeze(-1).softmax(-1).squeeze(-1)
        # PyTorch's kernel saves four passes, but takes one axis, and gives a row to one block.
        if a.ndim > 1 and axes == (a.ndim - 1,):
            return a.softmax(-1)
        a = a.to(torch.promote_types(a.dtype, torch.float32))
        powers = (a - a.detach().amax(axes, keepdim=True)).exp()
        return powers / self.sum(powers, axes)

    def may_be_compiled(self) -> bool:
        return is_tracing()


def below(operator: Any, keys: Any, *args: Any, **kwargs: Any) -> Callable[..., Any]:
    """For an Autograd kernel: the rest of `operator`, as a function of the operands before `args`."""
    modes = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()

    def compute(*operands: Any) -> Any:
        # A function turns both modes off, but an outer `torch.func` transform needs them.
        with (
            torch.set_grad_enabled(modes[0]),
            _set_fwd_grad_enabled(modes[1]),
            torch._C._AutoDispatchBelowAutograd(),
        ):
            rest = keys & torch._C._after_autograd_keyset
            return operator.redispatch(rest, *operands, *args, **kwargs)

    return compute


def record(
    framework: Torch,
    compute: Callable[..., Any],
    request: Request,
    companion: Companion | None,
    *tensors: Any,
) -> Any:
    """The body of an Autograd kernel. `compute` is from `below`, and `tensors` are the input and the
    array of any companion."""
    if not any(a.is_floating_point() for a in tensors):
        return compute(*tensors)
    # Autograd must see each tensor as an argument of its own.
    bare = None if companion is None else companion._replace(array=None)
    with enable_single_level_autograd_function():
        return WarpfoldReduction.apply(framework, compute, request, bare, *tensors)


def _point(ctx: Any, a: Any, array: Any = None) -> _gradients.Point:
    """The call, with its saved tensors."""
    companion = None if array is None else ctx.companion._replace(array=array)
    return _gradients.point(ctx.framework, ctx.request, a, companion)


class WarpfoldReduction(torch.autograd.function._SingleLevelFunction):  # type: ignore[misc]
    """Like the Autograd kernel of a built-in operator, it serves one level, and the dispatcher
    comes back for each `torch.func` transform. `torch.library.register_autograd` has neither those
    nor a forward mode, and a plain `Function` around the operator is lost in an exported graph."""

    _compiled_autograd_key = staticmethod(torch.autograd.Function._compiled_autograd_key)

    @staticmethod
    def forward(
        ctx: Any,
        framework: Torch,
        compute: Any,
        request: Request,
        companion: Companion | None,
        a: Any,
        *others: Any,
    ) -> Any:
        result = compute(a, *others)
        fields = result if isinstance(result, tuple) else (result,)
        ctx.framework, ctx.companion = framework, companion
        companion = None if companion is None else companion._replace(array=others[0])
        ctx.request = request._replace(
            axis=request.resolved_axes(len(common_shape(a.shape, companion))),
            dtype=dtype_name(fields[0].dtype),
        )
        ctx.varies = [
            field.is_floating_point() and not _gradients.is_constant(request.op, index)
            for index, field in enumerate(fields)
        ]
        ctx.mark_non_differentiable(*(f for f, v in zip(fields, ctx.varies, strict=True) if not v))
        # An unused field then costs nothing, and cannot spread a NaN.
        ctx.set_materialize_grads(False)
        if not _gradients.reads_elements(request, companion):
            # As with PyTorch's own sum, the input may then be freed, or changed in place.
            a = a.new_empty(()).expand(a.shape)
        ctx.save_for_backward(a, *others)
        ctx.save_for_forward(a, *others)
        return result

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        tensors = ctx.saved_tensors
        at, totals = _point(ctx, *tensors), [None] * len(tensors)
        for index, total in _gradients.pull_back(at, gradients, ctx.needs_input_grad[4:]).items():
            a = tensors[index]
            if len(at.operands) > 1:
                total = total.expand(at.shape).sum_to_size(a.shape)
            totals[index] = total.to(a.dtype).expand_as(a)
        return None, None, None, None, *totals

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        # The forward mode is off here, which would make an outer one see constants.
        with _set_fwd_grad_enabled(True):
            primals = [
                unpack_dual(a, level=0).primal if a.is_floating_point() else a
                for a in ctx.saved_tensors
            ]
            at = _point(ctx, *primals)
            return tuple(
                _gradients.push_forward(at, field, tangents[4:]) if varies else None
                for field, varies in enumerate(ctx.varies)
            )
