"""Giving each row its group's value. The gradient of PyTorch's own gather adds floats atomically,
so its bits change from run to run. That of this one is warpfold's grouped sum."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd.forward_ad import _set_fwd_grad_enabled

from . import autograd, batching


def spread(values: Any, ids: Any, axis: int) -> Any:
    """See `_gradients.Framework`."""
    if values.requires_grad or torch._C._are_functorch_transforms_active():
        return torch.ops.warpfold.spread.default(values, ids, axis)
    # A compiler can fuse this.
    return _gather(values, ids, axis)


def _gather(values: Any, ids: Any, axis: int) -> Any:
    zeros = values.new_zeros((*values.shape[:axis], 1, *values.shape[axis + 1 :]))
    return torch.cat([values, zeros], axis).contiguous().index_select(axis, ids)


def _batch(info: Any, batch_axes: Any, values: Any, ids: Any, axis: int) -> Any:
    if batch_axes[1] is None:
        return spread(values.movedim(batch_axes[0], 0), ids, axis + 1), 0
    return batching.one_by_one(partial(spread, axis=axis), info, batch_axes, values, ids), 0


def _differentiate(collect: Any, keys: Any, values: Any, ids: Any, axis: int) -> Any:
    below = autograd.below(torch.ops.warpfold.spread.default, keys, ids, axis)
    with enable_single_level_autograd_function():
        return WarpfoldSpread.apply(collect, below, values, ids, axis)


class WarpfoldSpread(torch.autograd.function._SingleLevelFunction):  # type: ignore[misc]
    """See `autograd.WarpfoldReduction`."""

    _compiled_autograd_key = staticmethod(torch.autograd.Function._compiled_autograd_key)

    @staticmethod
    def forward(ctx: Any, collect: Any, below: Any, values: Any, ids: Any, axis: int) -> Any:
        ctx.collect, ctx.axis, ctx.groups = collect, axis, values.shape[axis]
        ctx.save_for_backward(ids)
        ctx.save_for_forward(ids)
        return below(values)

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
        total = ctx.collect(gradient, *ctx.saved_tensors, ctx.axis, ctx.groups)
        return None, None, total, None, None

    @staticmethod
    def jvp(ctx: Any, _collect: None, _below: None, tangent: Any, *_: None) -> Any:
        with _set_fwd_grad_enabled(True):
            return spread(tangent, ctx.saved_tensors[0], ctx.axis)


def register(library: Any, collect: Callable[..., Any]) -> None:
    """`collect` is that of `_gradients.Framework`."""
    schema = "spread(Tensor values, Tensor ids, int axis) -> Tensor"
    library.define(schema, tags=[torch.Tag.pt2_compliant_tag])
    library.impl("spread", _gather, "CompositeExplicitAutograd")
    library.impl("spread", partial(_differentiate, collect), "Autograd", with_keyset=True)
    torch.library.register_fake("warpfold::spread", _gather, lib=library)
    torch.library.register_vmap("warpfold::spread", _batch, lib=library)
