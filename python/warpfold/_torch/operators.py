"""An operator in `torch.ops.warpfold` for each public function. All have the same overloads."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch

from .. import _groups
from .._functions import CATALOG, Entry
from .._groups import Groups
from .._native import Reduction
from .._request import Request, dtype_name
from . import autograd, batching, spread
from .tracing import constant

# PyTorch has what they need from 2.5.
ARE_REGISTERED = hasattr(torch.library, "register_vmap")
# The registrations last as long as this does.
_library = torch.library.Library("warpfold", "DEF")
_GROUPS = "Tensor indices, bool by_ids, SymInt? groups=None, Scalar? fill=None"
_OPTIONS = "ScalarType? dtype=None, float ddof=0.0, bool last_index=False"


class _Call(NamedTuple):
    """An operator's arguments."""

    a: Any
    request: Request
    groups: Groups | None


def _whole(
    entry: Entry,
    a: Any,
    axis: Any = None,
    keepdims: bool = False,
    dtype: Any = None,
    ddof: float = 0.0,
    last_index: bool = False,
) -> _Call:
    """PyTorch passes a kernel no trailing arguments that have their default values."""
    dtype = None if dtype is None else dtype_name(dtype)
    request = Request(entry.op, entry.skip_nan, axis, keepdims, dtype, ddof, last_index)
    return _Call(a, request, None)


def _grouped(
    entry: Entry,
    a: Any,
    indices: Any,
    by_ids: bool,
    groups: Any = None,
    fill: Any = None,
    axis: Any = None,
    *options: Any,
    **named: Any,
) -> _Call:
    if by_ids and groups is None:
        raise ValueError(_groups.NEEDS_NUMBER)
    whole = _whole(entry, a, axis, True, *options, **named)
    return whole._replace(groups=Groups(indices, by_ids, groups, constant(fill)))


# The arguments of each overload, and what reads them.
_OVERLOADS: dict[str, tuple[str, Callable[..., _Call]]] = {
    "": (f"Tensor a, int[1]? axis=None, bool keepdims=False, {_OPTIONS}", _whole),
    "grouped": (f"Tensor a, {_GROUPS}, int[1]? axis=None, {_OPTIONS}", _grouped),
}


def _compute(entry: Entry, a: Any, request: Request, groups: Groups | None) -> Any:
    # `import warpfold` may import this module, and needs only the registrations.
    from .launch import launch

    result = launch(a, Reduction(*request), groups)
    if not entry.fields:
        return result
    # An operator's results may not share memory.
    return tuple(field.clone(memory_format=torch.contiguous_format) for field in result.unbind(-1))


def _describe(entry: Entry, a: Any, request: Request, groups: Groups | None) -> Any:
    request = _groups.resolve(request, a.shape, dtype_name(a.dtype), groups)
    shape = _groups.result_shape(request, a.shape, groups)
    dtype = getattr(torch, str(request.dtype))
    results = tuple(a.new_empty(shape, dtype=dtype) for _ in range(entry.fields or 1))
    return results if entry.fields else results[0]


def _batch(info: Any, batch_axes: Any, a: Any, request: Request, groups: Groups | None) -> Any:
    if groups is not None and batch_axes[1] is not None:

        def member(a: Any, indices: Any) -> Any:
            return call(a, request, groups._replace(indices=indices))

        return batching.one_by_one(member, info, batch_axes, a, groups.indices)
    a = a.movedim(batch_axes[0], 0)
    axes = tuple(axis + 1 for axis in request.resolved_axes(a.ndim - 1))
    return call(a, request._replace(axis=axes), groups)


def _register(name: str, entry: Entry, overload: str) -> Any:
    arguments, reader = _OVERLOADS[overload]
    read, full_name = partial(reader, entry), f"{name}.{overload}" if overload else name

    def compute(*args: Any, **kwargs: Any) -> Any:
        return _compute(entry, *read(*args, **kwargs))

    def describe(*args: Any, **kwargs: Any) -> Any:
        return _describe(entry, *read(*args, **kwargs))

    def batch(info: Any, batch_axes: Any, *args: Any, **kwargs: Any) -> Any:
        return _batch(info, batch_axes, *read(*args, **kwargs)), (0,) * entry.fields or 0

    def differentiate(keys: Any, a: Any, *args: Any, **kwargs: Any) -> Any:
        _, request, groups = read(a, *args, **kwargs)
        below = autograd.below(operator, keys, *args, **kwargs)
        return autograd.record(_FRAMEWORK, below, request, groups, a)

    results = ", ".join(["Tensor"] * (entry.fields or 1))
    _library.define(f"{full_name}({arguments}) -> ({results})", tags=[torch.Tag.pt2_compliant_tag])
    operator = getattr(getattr(torch.ops.warpfold, name), overload or "default")
    _library.impl(full_name, compute, "CompositeExplicitAutograd")
    _library.impl(full_name, differentiate, "Autograd", with_keyset=True)
    torch.library.register_fake(f"warpfold::{full_name}", describe, lib=_library)
    torch.library.register_vmap(f"warpfold::{full_name}", batch, lib=_library)
    return operator


def call(a: Any, request: Request, groups: Groups | None = None) -> Any:
    """Calls the operator of `request`, whose `axis` is None or a tuple. Fields come as a tuple."""
    op, skip_nan, axes, keepdims, dtype, ddof, last_index = request
    if not ARE_REGISTERED:
        raise TypeError("warpfold needs PyTorch 2.5 or later for gradients, tracing and transforms")
    options = None if dtype is None else getattr(torch, dtype), float(ddof), bool(last_index)
    whole, grouped = _operators[op][skip_nan]
    if groups is None:
        return whole(a, axes, bool(keepdims), *options)
    return grouped(a, groups.indices, groups.by_ids, groups.n, groups.fill, axes, *options)


_FRAMEWORK = autograd.Torch(call, spread.spread)
# By op, then by whether NaNs are skipped, and then by overload.
_operators: dict[str, dict[bool, list[Any]]] = {}
if ARE_REGISTERED:
    spread.register(_library, _FRAMEWORK.collect)
    for _name, _entry in CATALOG.items():
        _overloads = [_register(_name, _entry, overload) for overload in _OVERLOADS]
        _operators.setdefault(_entry.op, {})[_entry.skip_nan] = _overloads
