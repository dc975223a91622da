"""`torch.vmap` over ids or offsets, where each member of the batch has its own groups."""

from collections.abc import Callable
from typing import Any

import torch


def one_by_one(function: Callable[..., Any], info: Any, batch_axes: Any, *operands: Any) -> Any:
    """The results of `function` for each member, along a new first axis."""
    members = [
        [a] * info.batch_size if axis is None else a.unbind(axis)
        for a, axis in zip(operands, batch_axes, strict=False)
    ]
    results = list(map(function, *members))
    if not results:
        raise ValueError("warpfold cannot vmap over an empty batch of ids or offsets")
    if isinstance(results[0], tuple):
        return tuple(map(torch.stack, zip(*results, strict=True)))
    return torch.stack(results)
