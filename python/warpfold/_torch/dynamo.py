"""The engine while Dynamo, the front end of `torch.compile`, reads Python code into a graph.

Dynamo cannot follow a call into the native module, so nothing here makes one.
"""

from operator import index
from typing import Any

import torch

from .. import _kinds
from .._request import FLOATS, Arguments, Request
from . import operators


def reduce(a: Any, arguments: Arguments, fields: int, initial: Any) -> Any:
    """See `_functions.Engine`."""
    op, skip_nan, axis, keepdims, dtype, ddof, last_index = arguments
    if isinstance(axis, int):
        axis = (axis,)
    # Axes in an array are data to Dynamo, so such a call runs outside the graph.
    if not (operators.ARE_REGISTERED and (axis is None or isinstance(axis, (tuple, list, range)))):
        return torch.compiler.disable(_kinds.reduce)(a, arguments, fields, initial)
    if axis is not None:
        axis = tuple(index(each) for each in axis)
    arguments = (op, skip_nan, axis, keepdims, dtype, ddof, last_index)
    if initial is None and (dtype is None or (dtype in FLOATS and a.is_floating_point())):
        return operators.call(a, Request(*arguments))
    return _with_conversions(a, arguments, fields, initial)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _with_conversions(a: Any, arguments: Arguments, fields: int, initial: Any) -> Any:
    """Dynamo leaves this to the next stage, which runs it and records the operators it calls."""
    if isinstance(initial, torch.SymInt | torch.SymFloat):
        initial = int(initial) if isinstance(initial, torch.SymInt) else float(initial)
    request = Request(*arguments)
    return _kinds.reduce(a, request._replace(ddof=float(request.ddof)), fields, initial)
