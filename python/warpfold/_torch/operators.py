"""An operator in `torch.ops.warpfold` for each public function. It has an overload for each kind
of companion that the function takes. A median or a quantile has only one, with its ranks."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch

from .. import _companions, _groups, _ranks
from .._companions import Companion
from .._functions import CATALOG, Entry
from .._groups import Groups
from .._native import Reduction
from .._ranks import Ranks
from .._request import Request, dtype_name
from .._second import Second, batch_first
from . import autograd, batching, spread
from .tracing import constant

# PyTorch has what they need from 2.5.
ARE_REGISTERED = hasattr(torch.library, "register_vmap")
# The registrations last as long as this does.
_library = torch.library.Library("warpfold", "DEF")
_GROUPS = "Tensor indices, bool by_ids, SymInt? groups=None, Scalar? fill=None"
_SECOND = "Tensor b, str role, Scalar? fill=None, float ord=2.0"
_RANKS = "float q, str method, bool absolute"
_AXES = "int[1]? axis=None, bool keepdims=False"
_OPTIONS = "ScalarType? dtype=None, float ddof=0.0, bool last_index=False"


class _Call(NamedTuple):
    """An operator's arguments."""

    a: Any
    request: Request
    companion: Companion | None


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
    return whole._replace(companion=Groups(indices, by_ids, groups, constant(fill)))


def _paired(
    entry: Entry,
    a: Any,
    b: Any,
    role: str,
    fill: Any = None,
    ord: float = 2.0,
    *options: Any,
    **named: Any,
) -> _Call:
    whole = _whole(entry, a, *options, **named)
    return whole._replace(companion=Second(b, role, constant(fill), constant(ord)))


def _ranked(
    entry: Entry, a: Any, q: float, method: str, absolute: bool, *options: Any, **named: Any
) -> _Call:
    request = _whole(entry, a, *options, **named).request
    return _Call(a, request._replace(ranks=Ranks(constant(q), method, absolute)), None)


# The arguments of each overload, and what reads them.
_OVERLOADS: dict[str, tuple[str, Callable[..., _Call]]] = {
    "": (f"Tensor a, {_AXES}, {_OPTIONS}", _whole),
    "grouped": (f"Tensor a, {_GROUPS}, int[1]? axis=None, {_OPTIONS}", _grouped),
    "paired": (f"Tensor a, {_SECOND}, {_AXES}, {_OPTIONS}", _paired),
    "ranked": (f"Tensor a, {_RANKS}, {_AXES}, {_OPTIONS}", _ranked),
}


def _overloads_of(entry: Entry) -> list[str]:
    if entry.op in _ranks.OPS:
        return ["ranked"]
    return ["", "grouped", "paired"] if entry.operands == 1 else ["paired"]


def _compute(entry: Entry, a: Any, request: Request, companion: Companion | None) -> Any:
    # `import warpfold` may import this module, and needs only the registrations.
    from .launch import launch

    result = launch(a, Reduction(*request), companion)
    if not entry.fields:
        return result
    # An operator's results may not share memory.
    return tuple(field.clone(memory_format=torch.contiguous_format) for field in result.unbind(-1))


def _describe(entry: Entry, a: Any, request: Request, companion: Companion | None) -> Any:
    request = _companions.resolve(request, a.shape, dtype_name(a.dtype), companion)
    shape = _companions.result_shape(request, a.shape, companion)
    dtype = getattr(torch, str(request.dtype))
    results = tuple(a.new_empty(shape, dtype=dtype) for _ in range(entry.fields or 1))
    return results if entry.fields else results[0]


def _batch(
    info: Any, batch_axes: Any, a: Any, request: Request, companion: Companion | None
) -> Any:
    if isinstance(companion, Second):
        a, b = batch_first(torch, companion.role, (a, companion.array), batch_axes)
        # A mask or weights cannot widen the input.
        a, companion = a.expand(info.batch_size, *a.shape[1:]), companion._replace(array=b)
    elif (groups := companion) is not None and batch_axes[1] is not None:

        def member(a: Any, indices: Any) -> Any:
            return call(a, request, groups._replace(array=indices))

        return batching.one_by_one(member, info, batch_axes, a, groups.array)
    else:
        a = a.movedim(batch_axes[0], 0)
    axes = tuple(axis + 1 for axis in request.resolved_axes(a.ndim - 1))
    return call(a, request._replace(axis=axes), companion)


def _register(name: str, entry: Entry, overload: str) -> Any:
    arguments, reader = _OVERLOADS[overload]
    read, full_name = partial(reader, entry), f"{name}.{overload}" if overload else name

    def compute(*args: Any, **kwargs: Any) -> Any:
        return _compute(entry, *read(*args, **kwargs))

    def describe(*args: Any, **kwargs: Any) -> Any:
        return _describe(entry, *read(*args, **kwargs))

    def batch(info: Any, batch_axes: Any, *args: Any, **kwargs: Any) -> Any:
        return _batch(info, batch_axes, *read(*args, **kwargs)), (0,) * entry.fields or 0

    def differentiate(keys: Any, *args: Any, **kwargs: Any) -> Any:
        _, request, companion = read(*args, **kwargs)
        tensors = 1 if companion is None else 2
        below = autograd.below(operator, keys, *args[tensors:], **kwargs)
        return autograd.record(_FRAMEWORK, below, request, companion, *args[:tensors])

    results = ", ".join(["Tensor"] * (entry.fields or 1))
    _library.define(f"{full_name}({arguments}) -> ({results})", tags=[torch.Tag.pt2_compliant_tag])
    operator = getattr(getattr(torch.ops.warpfold, name), overload or "default")
    _library.impl(full_name, compute, "CompositeExplicitAutograd")
    _library.impl(full_name, differentiate, "Autograd", with_keyset=True)
    torch.library.register_fake(f"warpfold::{full_name}", describe, lib=_library)
    torch.library.register_vmap(f"warpfold::{full_name}", batch, lib=_library)
    return operator


def call(a: Any, request: Request, companion: Companion | None = None) -> Any:
    """Calls the operator of `request`, whose `axis` is None or a tuple. Fields come as a tuple."""
    op, skip_nan, axes, keepdims, dtype, ddof, last_index, ranks = request
    if not ARE_REGISTERED:
        raise TypeError("warpfold needs PyTorch 2.5 or later for gradients, tracing and transforms")
    options = None if dtype is None else getattr(torch, dtype), float(ddof), bool(last_index)
    overloads = _operators[op][skip_nan]
    if ranks is not None:
        return _ranks.one_at_a_time(
            torch, ranks, lambda one: overloads["ranked"](a, *one, axes, bool(keepdims), *options)
        )
    if companion is None:
        return overloads[""](a, axes, bool(keepdims), *options)
    if isinstance(companion, Groups):
        return overloads["grouped"](a, *companion, axes, *options)
    return overloads["paired"](a, *companion, axes, bool(keepdims), *options)


_FRAMEWORK = autograd.Torch(call, spread.spread)
# By op, then by whether NaNs are skipped, and then by overload.
_operators: dict[str, dict[bool, dict[str, Any]]] = {}
if ARE_REGISTERED:
    spread.register(_library, _FRAMEWORK.collect)
    for _name, _entry in CATALOG.items():
        _operators.setdefault(_entry.op, {})[_entry.skip_nan] = {
            overload: _register(_name, _entry, overload) for overload in _overloads_of(_entry)
        }
