"""An operator in `torch.ops.warpfold` for each public function. All have one signature."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from .._functions import Variant, variants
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

Kernel = Callable[[Variant, Any, Request], Any]


def _compute(variant: Variant, a: Any, request: Request) -> Any:
    # `import warpfold` may import this module, and needs only the registrations.
    from .launch import launch

    result = launch(a, Reduction(*request))
    if not variant.fields:
        return result
    # An operator's results may not share memory.
    return tuple(field.clone(memory_format=torch.contiguous_format) for field in result.unbind(-1))


def _describe(variant: Variant, a: Any, request: Request) -> Any:
    request = request.resolve(a.shape, dtype_name(a.dtype))
    shape, dtype = request.result_shape(a.shape), getattr(torch, str(request.dtype))
    results = tuple(a.new_empty(shape, dtype=dtype) for _ in range(variant.fields or 1))
    return results if variant.fields else results[0]


def _batch(variant: Variant, _info: Any, batch_axes: Any, a: Any, *args: Any, **kwargs: Any) -> Any:
    request, a = _request(variant, *args, **kwargs), a.movedim(batch_axes[0], 0)
    axes = tuple(axis + 1 for axis in Reduction(*request).reduced_axes(a.ndim - 1))
    return call(a, request._replace(axis=axes)), (0,) * variant.fields or 0


def _differentiate(variant: Variant, keys: Any, a: Any, *args: Any, **kwargs: Any) -> Any:
    operator = getattr(torch.ops.warpfold, variant.name).default

    def below(a: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return operator.redispatch(keys & torch._C._after_autograd_keyset, a, *args, **kwargs)

    return autograd.record(_FRAMEWORK, below, _request(variant, *args, **kwargs), a)


def _request(
    variant: Variant,
    axis: Any = None,
    keepdims: bool = False,
    dtype: Any = None,
    ddof: float = 0.0,
    last_index: bool = False,
) -> Request:
    """PyTorch passes a kernel no trailing arguments that have their default values."""
    dtype = None if dtype is None else dtype_name(dtype)
    return Request(variant.op, variant.skip_nan, axis, keepdims, dtype, ddof, last_index)


def _register(variant: Variant) -> Any:
    def with_request(kernel: Kernel) -> Callable[..., Any]:
        return lambda a, *args, **kwargs: kernel(variant, a, _request(variant, *args, **kwargs))

    name, results = variant.name, ", ".join(["Tensor"] * (variant.fields or 1))
    _library.define(f"{name}({_ARGUMENTS}) -> ({results})", tags=[torch.Tag.pt2_compliant_tag])
    _library.impl(name, with_request(_compute), "CompositeExplicitAutograd")
    _library.impl(name, partial(_differentiate, variant), "Autograd", with_keyset=True)
    torch.library.register_fake(f"warpfold::{name}", with_request(_describe), lib=_library)
    torch.library.register_vmap(f"warpfold::{name}", partial(_batch, variant), lib=_library)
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
    for _variant in variants():
        _operators.setdefault(_variant.op, {})[_variant.skip_nan] = _register(_variant)
