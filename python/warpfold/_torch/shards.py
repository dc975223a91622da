"""Reducing tensors that are sharded among the processes of a `torch.distributed` group. They exchange
exact states, so the result does not depend on which has what."""

import math
from functools import reduce as fold
from typing import Any

import torch
import torch.distributed as dist

from .._native import Reduction, Shards
from .._request import FLOATS, dtype_name
from .launch import launch_list

# The op for each `norm_type`.
NORMS = {1.0: "l1", 2.0: "l2", math.inf: "absmax"}


@torch.compiler.disable  # type: ignore[untyped-decorator]
def reduce(op: str | None, devices: list[list[Any]] | None, group: Any) -> Any:
    """`op` of the tensors of all processes, in their promoted type. This one has a list for each of
    its `devices`. None stands for a norm or tensors that cannot be had, and makes every process
    raise."""
    if dist.get_rank(group) < 0:
        raise ValueError("this process is not in the group")
    tensors = [a for each in devices or () for a in each]
    link = _link(group, tensors)

    # The form of a state depends on the widest type, so the processes agree on that first.
    own = {dtype_name(dtype) for dtype in {a.dtype for a in tensors}}
    census = [devices is None, sum(a.numel() for a in tensors), *(name in own for name in FLOATS)]
    norm = 0 if op is None else 1 + list(NORMS.values()).index(op)
    answers = _gather(torch.tensor([norm, *census]), link, group)
    if op is None or (answers[:, 0] != norm).any():
        raise ValueError("with group=, every process must have the same norm_type: 1, 2 or inf")
    unreadable, elements, *holders = answers[:, 1:].sum(0).tolist()
    if unreadable:
        raise TypeError(
            "with group=, every gradient must be a plain, dense tensor of real floats on the CPU "
            f"or a CUDA GPU, which is not so in {unreadable} of the processes"
        )
    types = [name for name, held in zip(FLOATS, holders, strict=True) if held] or ["float32"]
    dtype = fold(torch.promote_types, [getattr(torch, name) for name in types])

    shards = Shards(Reduction(op, False, None, False, dtype_name(dtype), 0, False), types)
    states = [launch_list(each, shards, False) for each in devices or ()]
    state = shards.merge(b"".join(map(_to_bytes, states)))
    everyone = _gather(_from_bytes(state, torch.uint8), link, group)
    result = _from_bytes(shards.finish(_to_bytes(everyone), elements), dtype).reshape(())
    return result.to(tensors[0].device if tensors else link)


def _link(group: Any, tensors: list[Any]) -> Any:
    """A device through which the group can send."""
    if "cpu:" in dist.get_backend_config(group):
        return torch.device("cpu")
    return next((a.device for a in tensors if a.is_cuda), torch.device("cuda"))


def _gather(own: Any, link: Any, group: Any) -> Any:
    """A row from each process."""
    own = own.to(link)
    rows = [torch.empty_like(own) for _ in range(dist.get_world_size(group))]
    dist.all_gather(rows, own, group)
    return torch.stack(rows)


def _to_bytes(a: Any) -> bytes:
    return bytes(a.cpu().numpy().tobytes())


def _from_bytes(data: bytes, dtype: Any) -> Any:
    return torch.frombuffer(bytearray(data), dtype=dtype)
