"""The operators' derivatives, in both of autograd's modes."""

from collections.abc import Callable
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd.forward_ad import _set_fwd_grad_enabled, unpack_dual

from .. import _gradients
from .._groups import Groups
from .._request import Request, dtype_name
from .tracing import is_tracing


class Torch:
    """See `_gradients.Framework`."""

    library: Any = torch

    def __init__(self, call: Callable[..., Any], spread: Callable[..., Any]) -> None:
        self._call, self._spread = call, spread

    def reduce(self, a: Any, request: Request, groups: Groups | None) -> Any:
        return self._call(a, request, groups)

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
    groups: Groups | None,
    *operands: Any,
) -> Any:
    """The body of an Autograd kernel. `compute` is from `below`."""
    if not any(a.is_floating_point() for a in operands):
        return compute(*operands)
    with enable_single_level_autograd_function():
        return WarpfoldReduction.apply(framework, compute, request, groups, *operands)


def _saved(ctx: Any) -> tuple[list[Any], Groups | None]:
    """The operands and the groups of a call."""
    indices, *operands = ctx.saved_tensors
    return operands, None if indices is None else Groups(indices, ctx.by_ids, ctx.groups, None)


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
        groups: Groups | None,
        *operands: Any,
    ) -> Any:
        result = compute(*operands)
        fields = result if isinstance(result, tuple) else (result,)
        ctx.framework = framework
        ctx.request = request._replace(
            axis=request.resolved_axes(operands[0].ndim), dtype=dtype_name(fields[0].dtype)
        )
        ctx.varies = [
            field.is_floating_point() and not _gradients.is_constant(request.op, index)
            for index, field in enumerate(fields)
        ]
        ctx.mark_non_differentiable(*(f for f, v in zip(fields, ctx.varies, strict=True) if not v))
        # An unused field then costs nothing, and cannot spread a NaN.
        ctx.set_materialize_grads(False)
        if not _gradients.reads_elements(request):
            # As with PyTorch's own sum, the input may then be freed, or changed in place.
            operands = tuple(a.new_empty(()).expand(a.shape) for a in operands)
        indices, ctx.by_ids, ctx.groups, _ = groups or (None,) * 4
        ctx.save_for_backward(indices, *operands)
        ctx.save_for_forward(indices, *operands)
        return result

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        at = _gradients.Point(ctx.framework, ctx.request, *_saved(ctx))
        pairs = zip(_gradients.pull_back(at, gradients), at.operands, strict=True)
        totals = [None if total is None else total.to(a.dtype).expand_as(a) for total, a in pairs]
        return None, None, None, None, *totals

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        tangents, (operands, groups) = tangents[4:], _saved(ctx)
        # The forward mode is off here, which would make an outer one see constants.
        with _set_fwd_grad_enabled(True):
            operands = [unpack_dual(a, level=0).primal for a in operands]
            at = _gradients.Point(ctx.framework, ctx.request, operands, groups)
            return tuple(
                _gradients.push_forward(at, field, tangents) if varies else None
                for field, varies in enumerate(ctx.varies)
            )
