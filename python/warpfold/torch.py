"""Replacements for functions of PyTorch, which must be 2.6 or later."""

import types
import warnings
from collections.abc import Iterable
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import clip_grads_with_norm_, get_total_norm

from . import _kinds
from ._request import FLOATS, dtype_name
from ._torch import shards

__all__ = ["clip_grad_norm_"]


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
    *,
    group: Any = None,
) -> Tensor:
    """As `torch.nn.utils.clip_grad_norm_`, but with a correctly rounded norm.

    `group` is a `torch.distributed` process group among which the gradients are sharded. Each of its
    processes must make the call. The norm is then that of all their gradients, with the same bits
    however they are sharded.
    """
    is_generator = isinstance(parameters, types.GeneratorType)
    parameters = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    if is_generator and not parameters and group is None:
        message = "`parameters` is an empty generator, no gradient clipping will occur."
        warnings.warn(message, stacklevel=2)
    gradients = [gradient for p in parameters if (gradient := p.grad) is not None]
    norm_type = float(norm_type)
    with torch.no_grad():
        op, devices = shards.NORMS.get(norm_type), _by_device(gradients)
        if group is not None:
            norm = shards.reduce(op, devices, group)
        elif op is not None and devices:
            norm = _norm(op, devices)
        else:
            norm = get_total_norm(gradients, norm_type, False, foreach)
        if error_if_nonfinite and not norm.isfinite():
            raise RuntimeError(
                f"The total norm of order {norm_type} for gradients from `parameters` is "
                "non-finite, so it cannot be clipped. To disable this error and scale the gradients "
                "by the non-finite norm anyway, set `error_if_nonfinite=False`"
            )
        clip_grads_with_norm_(parameters, max_norm, norm, foreach)
    return norm


def _by_device(gradients: list[Any]) -> list[list[Any]] | None:
    """A list for each device, or None if some gradient is not one that warpfold can read."""
    plain = Tensor, torch.nn.Parameter
    if not all(type(a) in plain and a.layout == torch.strided for a in gradients):
        return None
    devices: dict[Any, list[Any]] = {}
    for a in gradients:
        devices.setdefault(a.device, []).append(a)
    are_floats = all(dtype_name(dtype) in FLOATS for dtype in {a.dtype for a in gradients})
    if not (are_floats and all(device.type in ("cpu", "cuda") for device in devices)):
        return None
    return list(devices.values())


def _norm(op: str, devices: list[list[Any]]) -> Any:
    """In the type and on the device that PyTorch gives it."""
    dtype = reduce(torch.promote_types, {a.dtype for gradients in devices for a in gradients})
    gradients = devices[0]
    if len(devices) > 1:
        # Exact states would have to be merged on the host, which would wait.
        norms = [_kinds.reduce_list(each, op, False, "float64", False) for each in devices]
        gradients = [norm.to(gradients[0].device) for norm in norms]
    return _kinds.reduce_list(gradients, op, False, dtype_name(dtype), False)
