"""An operator in `torch.ops.warpfold` for each public function. All have one signature."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from .._functions import CATALOG, Entry
from .._native import Reduction
from .._request import Request, dtype_name
from . import autograd

# PyTorch has what they need from 2.5.
ARE_REGISTERED = hasattr(torch.library, "register_vmap")
# The registrations last as long as this does.
_library = torch.library.Library("warpfold", "DEF")
_ARGUMENTS = (
    "Tensor a, int[1]? axis=None, bool keepdims=False, ScalarType? dtype=None, float ddof=0.0, "
    "bool last_index=False"
)

Kernel = Callable[[Entry, Any, Request], Any]


def _compute(entry: Entry, a: Any, request: Request) -> Any:
    # `import warpfold` may import this module, and needs only the registrations.
    from .launch import launch

    result = launch(a, Reduction(*request))
    if not entry.fields:
        return result
    # An operator's results may not share memory.
    return tuple(field.clone(memory_format=torch.contiguous_format) for field in result.unbind(-1))


def _describe(entry: Entry, a: Any, request: Request) -> Any:
    request = request.resolve(a.shape, dtype_name(a.dtype))
    shape, dtype = request.result_shape(a.shape), getattr(torch, str(request.dtype))
    results = tuple(a.new_empty(shape, dtype=dtype) for _ in range(entry.fields or 1))
    return results if entry.fields else results[0]


def _batch(entry: Entry, _info: Any, batch_axes: Any, a: Any, *args: Any, **kwargs: Any) -> Any:
    request, a = _request(entry, *args, **kwargs), a.movedim(batch_axes[0], 0)
    axes = tuple(axis + 1 for axis in Reduction(*request).reduced_axes(a.ndim - 1))
    return call(a, request._replace(axis=axes)), (0,) * entry.fields or 0


def _differentiate(entry: Entry, keys: Any, a: Any, *args: Any, **kwargs: Any) -> Any:
    operator = _operators[entry.op][entry.skip_nan]

    def below(a: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return operator.redispatch(keys & torch._C._after_autograd_keyset, a, *args, **kwargs)

    return autograd.record(_FRAMEWORK, below, _request(entry, *args, **kwargs), a)


def _request(
    entry: Entry,
    axis: Any = None,
    keepdims: bool = False,
    dtype: Any = None,
    ddof: float = 0.0,
    last_index: bool = False,
) -> Request:
    """PyTorch passes a kernel no trailing arguments that have their default values."""
    dtype = None if dtype is None else dtype_name(dtype)
    return Request(entry.op, entry.skip_nan, axis, keepdims, dtype, ddof, last_index)


def _register(name: str, entry: Entry) -> Any:
    def with_request(kernel: Kernel) -> Callable[..., Any]:
        return lambda a, *args, **kwargs: kernel(entry, a, _request(entry, *args, **kwargs))

    results = ", ".join(["Tensor"] * (entry.fields or 1))
    _library.define(f"{name}({_ARGUMENTS}) -> ({results})", tags=[torch.Tag.pt2_compliant_tag])
    _library.impl(name, with_request(_compute), "CompositeExplicitAutograd")
    _library.impl(name, partial(_differentiate, entry), "Autograd", with_keyset=True)
    torch.library.register_fake(f"warpfold::{name}", with_request(_describe), lib=_library)
    torch.library.register_vmap(f"warpfold::{name}", partial(_batch, entry), lib=_library)
    return getattr(torch.ops.warpfold, name).default


def call(a: Any, request: Request) -> Any:
    """Calls the operator of `request`, whose `axis` is None or a tuple. Fields come as a tuple."""
    op, skip_nan, axes, keepdims, dtype, ddof, last_index = request
    if not ARE_REGISTERED:
        raise TypeError("warpfold needs PyTorch 2.5 or later for gradients, tracing and transforms")
    result_type = None if dtype is None else getattr(torch, dtype)
    operator = _operators[op][skip_nan]
    return operator(a, axes, bool(keepdims), result_type, float(ddof), bool(last_index))


_FRAMEWORK = autograd.Torch(call)
# By op, and then by whether NaNs are skipped.
_operators: dict[str, dict[bool, Any]] = {}
if ARE_REGISTERED:
    for _name, _entry in CATALOG.items():
        _operators.setdefault(_entry.op, {})[_entry.skip_nan] = _register(_name, _entry)
