"""As `rules.py`, for calls with two operands: values `x` and weights `y`, or two inputs alike."""

import math
from collections.abc import Callable
from typing import Any

from .pair import Pair
from .point import Slope
from .steps import centred, direction, greatest_magnitude, safe_scale, sign_of


def _dot(at: Pair) -> list[Slope]:
    return [Slope(at.y), Slope(at.x)]


def _cosine(at: Pair) -> list[Slope]:
    (u, per_u, u_is_zero), (v, per_v, v_is_zero) = _unit(at, at.x), _unit(at, at.y)
    cosine, singular = at.reduce("sum", u * v), u_is_zero | v_is_zero
    return _unless(at, singular, per_u(v - cosine * u), per_v(u - cosine * v))


def _unit(at: Pair, x: Any) -> tuple[Any, Callable[[Any], Any], Any]:
    """`x` over its length, a function that divides by that length, and the outputs that have none.
    The length itself may be out of range."""
    scale = safe_scale(at, x)
    length, is_zero = _divisor(at, at.reduce("l2", x := x * scale))
    return x / length, lambda values: values / length * scale, is_zero


def _distance(at: Pair) -> list[Slope]:
    library = at.library
    # Halves have the same slopes, and their gap cannot overflow.
    overflows = library.isinf(at.reduce("absmax", at.framework.detach(at.x - at.y)))
    half = library.where(overflows, 0.5, at.number(1))
    gaps = at.x * half - at.y * half
    if at.ord == 1:
        slope = Slope(sign_of(at, gaps))
    elif at.ord == 2:
        slope = direction(at, gaps * safe_scale(at, gaps))
    else:
        slope = greatest_magnitude(at, gaps)
    return [slope, slope._replace(factor=-1)]


def _mean(at: Pair) -> list[Slope]:
    (gaps, scale), (total, singular) = _deviations(at), _divisor(at, at.reduce("sum", at.y))
    return _unless(at, singular, at.y / total, gaps / total / scale)


def _var(at: Pair) -> list[Slope]:
    (gaps, scale), (freedom, singular) = _deviations(at), _degrees_of_freedom(at)
    variance = at.library.where(singular, 0, at.weighted("var", gaps))
    return _unless(
        at,
        singular,
        at.times_weights(gaps) / freedom * (2 / scale),
        (gaps * gaps - variance) / freedom / scale / scale,
    )


def _std(at: Pair) -> list[Slope]:
    (gaps, scale), (freedom, singular) = _deviations(at), _degrees_of_freedom(at)
    deviation, singular = _divisor(at, at.library.where(singular, 0, at.weighted("std", gaps)))
    scores = gaps / deviation
    return _unless(
        at,
        singular,
        at.times_weights(scores) / freedom,
        (scores * gaps - deviation) / (2 * freedom) / scale,
    )


def _logsumexp(at: Pair) -> list[Slope]:
    library, where = at.library, at.library.where
    top = at.reduce("max", at.framework.detach(at.if_weighed(at.x, -math.inf)))
    # Where the greatest element is infinite, those like it share by their weights.
    is_infinite = library.isinf(top)
    exponents = where(is_infinite, where(at.x == top, at.number(0), -math.inf), at.x - top)
    # Only an element of no weight can be so far above the top. Its power must not meet that zero.
    is_far = exponents > math.log(library.finfo(at.wide_dtype).max) / 2
    powers = library.exp(where(is_far, -math.inf, exponents))
    total, is_zero = _divisor(at, at.weighted("sum", powers))
    singular = is_zero | (top == -math.inf)
    return _unless(at, singular, at.times_weights(powers / total), library.exp(exponents) / total)


def _unless(at: Pair, singular: Any, *values: Any) -> list[Slope]:
    """Slopes that are finite at the `singular` outputs, whatever has overflowed there."""
    return [Slope(at.library.where(singular, 0, value), singular=singular) for value in values]


def _deviations(at: Pair) -> tuple[Any, Any]:
    """`x` less its weighted mean, times a scale; and that scale."""
    # It only shrinks, because an element of no weight may be of any size.
    scale = at.library.clip(safe_scale(at, at.if_weighed(at.x, 0)), None, 1)
    has_no_mean = at.reduce("sum", at.framework.detach(at.y)) == 0

    def mean_of(values: Any) -> Any:
        return at.library.where(has_no_mean, 0, at.weighted("mean", values))

    return centred(at, at.x * scale, mean_of), scale


def _degrees_of_freedom(at: Pair) -> tuple[Any, Any]:
    """A variance's divisor, and the outputs that have none."""
    total = at.reduce("sum", at.y)
    freedom = total - at.request.ddof
    has_none = (total == 0) | (freedom <= 0 if at.request.ddof > 0 else freedom == 0)
    return at.library.where(has_none, 1, freedom), has_none


def _divisor(at: Pair, values: Any) -> tuple[Any, Any]:
    """`values` with 1 for each 0, and where those are."""
    return at.library.where(values == 0, 1, values), values == 0


# Those of one input are for calls with weights.
PAIR_RULES: dict[str, tuple[Callable[[Pair], list[Slope]]]] = {
    "sum": (_dot,),
    "mean": (_mean,),
    "var": (_var,),
    "std": (_std,),
    "logsumexp": (_logsumexp,),
    "dot": (_dot,),
    "cosine": (_cosine,),
    "distance": (_distance,),
}
