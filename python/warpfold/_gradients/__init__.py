"""Derivatives, written once for PyTorch and JAX.

An op's rule, in `rules.py` or `pair_rules.py`, gives the slope of a result against each element.
Both modes follow from that here. Rules use only differentiable operations, which gives the higher
derivatives.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._companions import Companion, result_shape
from .._request import Request
from .._second import Second
from .framework import Framework
from .pair import Pair
from .pair_rules import PAIR_RULES
from .point import Point, Slope
from .rules import LINEAR, RULES

__all__ = [
    "Framework",
    "Point",
    "is_constant",
    "point",
    "pull_back",
    "push_forward",
    "reads_elements",
]


def point(framework: Framework, request: Request, a: Any, companion: Companion | None) -> Point:
    """The call at which to take a derivative. `request` is resolved."""
    if isinstance(companion, Second) and companion.is_operand:
        return Pair(framework, request, a, companion)
    return Point(framework, request, a, companion)


def reads_elements(request: Request, companion: Companion | None) -> bool:
    """Whether the derivative needs more of the input than its shape and type."""
    has_products = companion is not None and companion.is_operand
    return has_products or request.skip_nan or request.op not in LINEAR


def is_constant(op: str, field: int) -> bool:
    """Whether this field has no derivative, although it is a float."""
    return op in RULES and RULES[op][field] is None


def push_forward(at: Point, field: int, tangents: Sequence[Any]) -> Any:
    """The tangent of one field of the result, from those of the operands. None stands for zero,
    but not for all of them."""
    framework, where = at.framework, at.library.where
    dtype = at.library.promote_types(at.wide_dtype, at.result_dtype)
    terms = []
    for slope, tangent in zip(_slopes(at, field), tangents, strict=False):
        if tangent is None:
            continue
        tangent = _times(framework.astype(tangent, dtype), slope.factor)
        if len(at.operands) > 1:
            tangent = at.library.broadcast_to(tangent, at.shape)
        if slope.where is not None:
            tangent = where(slope.where, tangent, 0)
        term = at.outputs.sum(framework.astype(slope.value, dtype) * tangent)
        terms.append(term if slope.singular is None else where(slope.singular, 0, term))
    total = framework.astype(sum(terms[1:], terms[0]), at.result_dtype)
    return total.reshape(result_shape(at.request, at.shape, at.outputs.companion))


def pull_back(at: Point, gradients: Sequence[Any], wanted: Sequence[bool]) -> dict[int, Any]:
    """The gradient of each `wanted` operand by its index, from those of the result's fields. One
    that is None or missing is zero.

    Each broadcasts to `at.shape`, and may be of a wider type. This is the transpose of
    `push_forward`, which JAX works out by itself.
    """
    framework, library = at.framework, at.library
    totals: dict[int, Any] = {}
    for field, gradient in enumerate(gradients):
        if gradient is None or is_constant(at.request.op, field):
            continue
        shape = result_shape(at.request._replace(keepdims=True), at.shape, at.outputs.companion)
        gradient = at.outputs.spread(gradient.reshape(shape))
        for index, slope in enumerate(_slopes(at, field)):
            if not wanted[index]:
                continue
            term = framework.astype(
                gradient, library.promote_types(gradient.dtype, slope.value.dtype)
            )
            if slope.singular is not None:
                term = library.where(slope.singular, 0, term)
            # Narrowing and masking come before broadcasting, which keeps a sum's term small.
            term = slope.value * _times(term, slope.factor)
            # One of two operands may be broadcast, and then its terms have yet to be added.
            if len(at.operands) == 1:
                term = framework.astype(term, at.arithmetic_dtype(at.operands[0]))
            if slope.where is not None:
                term = library.where(slope.where, term, 0)
            totals[index] = totals[index] + term if index in totals else term
    return totals


def _times(values: Any, factor: float) -> Any:
    return values if factor == 1 else values * factor


def _slopes(at: Point, field: int) -> list[Slope]:
    """What the field's rule gives, with hidden elements taken out."""
    rules: Mapping[str, Sequence[Any]] = PAIR_RULES if isinstance(at, Pair) else RULES
    rule: Callable[[Point], list[Slope]] | None = (
        rules[at.request.op][field] if at.request.op in rules else None
    )
    if rule is None:
        raise NotImplementedError(f"warpfold has no derivative of {at.request.op}")
    if any(isinstance(at.shape[axis], int) and at.shape[axis] == 0 for axis in at.axes):
        # A rule may need an extreme, and no elements have none.
        return [Slope(at.number(0))] * len(at.operands)
    if at.kept is None:
        return rule(at)
    slopes = []
    for value, where, singular, factor in rule(at):
        where = at.kept if where is None else where & at.kept
        if singular is not None and at.is_grouped:
            # It has been spread, so it tells of elements and no longer of outputs.
            where, singular = where & ~singular, None
        slopes.append(Slope(at.hide(value, 0), where, singular, factor))
    return slopes
