"""The engine while Dynamo, the front end of `torch.compile`, reads Python code into a graph.

Dynamo cannot follow a call into the native module, so nothing here makes one.
"""

from inspect import signature
from operator import index
from typing import Any

import torch

from .. import _kinds
from .._groups import NEEDS_NUMBER, Grouping, Groups, is_empty_list, parse
from .._request import FLOATS, Arguments, Request
from . import operators
from .tracing import constant

# An older PyTorch cannot be told why a graph breaks.
_TAKES_A_MESSAGE = "msg" in signature(torch._dynamo.graph_break).parameters
_UNCOUNTED = {"msg": NEEDS_NUMBER} if _TAKES_A_MESSAGE else {}


def reduce(a: Any, arguments: Arguments, fields: int, initial: Any, grouping: Grouping) -> Any:
    """See `_functions.Engine`."""
    op, skip_nan, axis, keepdims, dtype, ddof, last_index = arguments
    if isinstance(axis, int):
        axis = (axis,)
    # Axes in an array are data to Dynamo, so such a call runs outside the graph.
    if not (operators.ARE_REGISTERED and (axis is None or isinstance(axis, (tuple, list, range)))):
        return torch.compiler.disable(_kinds.reduce)(a, arguments, fields, initial, grouping)
    if axis is not None:
        axis = tuple(index(each) for each in axis)
    arguments = (op, skip_nan, axis, keepdims, dtype, ddof, last_index)
    groups = parse(grouping, initial) if grouping else None
    if groups is not None:
        if groups.by_ids and groups.n is None:
            # With `fullgraph=True`, this is the error.
            torch._dynamo.graph_break(**_UNCOUNTED)
            return torch.compiler.disable(_kinds.reduce)(a, arguments, fields, initial, grouping)
        index_type = torch.int64 if is_empty_list(groups.indices) else None
        indices = torch.as_tensor(groups.indices, dtype=index_type, device=a.device)
        groups = Groups(indices, groups.by_ids, groups.n, groups.fill)
    is_native = not a.is_complex() if dtype is None else dtype in FLOATS and a.is_floating_point()
    if initial is None and is_native:
        return operators.call(a, Request(*arguments), groups)
    return _with_conversions(a, arguments, fields, initial, *(() if groups is None else groups))


def reduce_list(arrays: list[Any], op: str, skip_nan: bool, dtype: str | None, each: bool) -> Any:
    """See `_kinds.reduce_list`."""
    engine = _list if operators.ARE_REGISTERED else torch.compiler.disable(_kinds.reduce_list)
    return engine(arrays, op, skip_nan, dtype, each)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _with_conversions(a: Any, arguments: Arguments, fields: int, initial: Any, *groups: Any) -> Any:
    """Dynamo leaves this to the next stage, which runs it and records the operators it calls."""
    grouping = Grouping()
    if groups:
        indices, by_ids, n, fill = groups
        grouping = Grouping(groups=n, fill=constant(fill))
        grouping["by" if by_ids else "offsets"] = indices
    request = Request(*arguments)
    request = request._replace(ddof=float(request.ddof))
    return _kinds.reduce(a, request, fields, constant(initial), grouping)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _list(arrays: list[Any], op: str, skip_nan: bool, dtype: str | None, each: bool) -> Any:
    """As `_with_conversions`."""
    return _kinds.reduce_list(list(arrays), op, skip_nan, dtype, each)
