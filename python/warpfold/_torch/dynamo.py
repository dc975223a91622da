"""The engine while Dynamo, the front end of `torch.compile`, reads Python code into a graph.

Dynamo cannot follow a call into the native module, so nothing here makes one.
"""

from collections.abc import Mapping
from inspect import signature
from operator import index
from typing import Any

import numpy as np
import torch

from .. import _kinds
from .._companions import parse
from .._groups import NEEDS_NUMBER, Groups, is_empty_list
from .._request import FLOATS, Arguments, Request
from .._second import Second
from . import operators
from .tracing import constant

# An older PyTorch cannot be told why a graph breaks.
_TAKES_A_MESSAGE = "msg" in signature(torch._dynamo.graph_break).parameters
_UNCOUNTED = {"msg": NEEDS_NUMBER} if _TAKES_A_MESSAGE else {}


def reduce(
    a: Any, arguments: Arguments, fields: int, initial: Any, keywords: Mapping[str, Any]
) -> Any:
    """See `_functions.Engine`."""
    op, skip_nan, axis, keepdims, dtype, ddof, last_index, ranks = Request(*arguments)
    if isinstance(axis, int):
        axis = (axis,)
    # Axes in an array are data to Dynamo, so such a call runs outside the graph.
    if not (operators.ARE_REGISTERED and (axis is None or isinstance(axis, (tuple, list, range)))):
        return torch.compiler.disable(_kinds.reduce)(a, arguments, fields, initial, keywords)
    if axis is not None:
        axis = tuple(index(each) for each in axis)
    request = Request(op, skip_nan, axis, keepdims, dtype, ddof, last_index, ranks)
    companion = parse(op, keywords, initial) if keywords else None
    if isinstance(companion, Groups):
        if companion.by_ids and companion.n is None:
            # With `fullgraph=True`, this is the error.
            torch._dynamo.graph_break(**_UNCOUNTED)
            return torch.compiler.disable(_kinds.reduce)(a, arguments, fields, initial, keywords)
        index_type = torch.int64 if is_empty_list(companion.array) else None
        indices = torch.as_tensor(companion.array, dtype=index_type, device=a.device)
        companion = Groups(indices, companion.by_ids, companion.n, companion.fill)
    elif companion is not None:
        # Python's floats have 64 bits here, as they do outside a graph.
        array = companion.array
        array = torch.as_tensor(array if isinstance(array, torch.Tensor) else np.asarray(array))
        array = array.to(a.device) if array.device.type == "cpu" else array
        companion = Second(array, companion.role, companion.fill, companion.ord)
    is_native = not a.is_complex() if dtype is None else dtype in FLOATS and a.is_floating_point()
    if initial is None and is_native:
        return operators.call(a, request, companion)
    # Only plain tuples can be passed on. Ranks need not be, since they get here only to be refused.
    arguments = (op, skip_nan, axis, keepdims, dtype, ddof, last_index)
    parts = () if companion is None else companion
    return _with_conversions(a, arguments, fields, initial, isinstance(companion, Groups), *parts)


def reduce_list(arrays: list[Any], op: str, skip_nan: bool, dtype: str | None, each: bool) -> Any:
    """See `_kinds.reduce_list`."""
    engine = _list if operators.ARE_REGISTERED else torch.compiler.disable(_kinds.reduce_list)
    return engine(arrays, op, skip_nan, dtype, each)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _with_conversions(
    a: Any, arguments: Arguments, fields: int, initial: Any, is_grouped: bool, *parts: Any
) -> Any:
    """Dynamo leaves this to the next stage, which runs it and records the operators it calls.
    `parts` are the fields of the companion, if there is one."""
    keywords = {}
    if parts:
        companion = Groups(*parts) if is_grouped else Second(*parts)
        keywords = companion._replace(fill=constant(companion.fill)).keywords()
    request = Request(*arguments)
    request = request._replace(ddof=float(request.ddof))
    return _kinds.reduce(a, request, fields, constant(initial), keywords)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _list(arrays: list[Any], op: str, skip_nan: bool, dtype: str | None, each: bool) -> Any:
    """As `_with_conversions`."""
    return _kinds.reduce_list(list(arrays), op, skip_nan, dtype, each)
