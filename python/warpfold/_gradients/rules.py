"""The derivative of each op. To give an op gradients in PyTorch and JAX, add it to `RULES`.

A rule starts again from the input: the result is rounded, and may have overflowed. A division that
a mask discards still gets a harmless divisor, or its own derivative would be NaN.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from .._ranks import Ranks
from .point import Point, Slope
from .steps import centred, direction, greatest_magnitude, safe_scale, shared_by_ties, sign_of

# It gives a slope for each operand.
Rule = Callable[[Point], list[Slope]]


def _sum(at: Point) -> list[Slope]:
    return [Slope(at.number(1))]


def _mean(at: Point) -> list[Slope]:
    return [Slope(1 / at.count())]


def _l1(at: Point) -> list[Slope]:
    return [Slope(sign_of(at, at.narrow))]


def _sumsq(at: Point) -> list[Slope]:
    return [Slope(at.x, factor=2)]


def _l2(at: Point) -> list[Slope]:
    return [direction(at, at.x * safe_scale(at, at.narrow))]


def _var(at: Point) -> list[Slope]:
    scale, (freedom, has_none) = safe_scale(at, at.narrow), _degrees_of_freedom(at)
    return [
        Slope(
            centred(at, at.x * scale, partial(at.reduce, "mean")) * (2 / freedom / scale),
            singular=has_none,
        )
    ]


def _std(at: Point) -> list[Slope]:
    slope = direction(at, centred(at, at.x * safe_scale(at, at.narrow), partial(at.reduce, "mean")))
    freedom, has_none = _degrees_of_freedom(at)
    return [Slope(slope.value / at.library.sqrt(freedom), singular=slope.singular | has_none)]


def _min(at: Point) -> list[Slope]:
    return [shared_by_ties(at, "min", at.for_comparison(at.narrow))]


def _max(at: Point) -> list[Slope]:
    return [shared_by_ties(at, "max", at.for_comparison(at.narrow))]


def _absmax(at: Point) -> list[Slope]:
    return [greatest_magnitude(at, at.narrow)]


def _quantile(at: Point) -> list[Slope]:
    """Each of the two elements that it lies between shares its weight with its equals."""
    (q, method, absolute), x = cast(Ranks, at.request.ranks), at.for_comparison(at.narrow)
    where, ranked = at.library.where, abs(x) if absolute else x

    def share_of(pick: str) -> Slope:
        return shared_by_ties(at, "quantile", ranked, Ranks(q, pick, False))

    if method in ("linear", "midpoint"):
        lower, upper = share_of("lower"), share_of("higher")
        # It is worked out from the rank in 64 bits, which a framework may lack.
        weight = at.reduce("quantile", x, Ranks(q, "weight", False)) if method == "linear" else 0.5
        below = where(lower.where, lower.value * (1 - weight), 0)
        above = where(upper.where, upper.value * weight, 0)
        slope = Slope(below + above, where=lower.where | upper.where)
    else:
        slope = share_of(method)
    return [slope._replace(value=slope.value * sign_of(at, x)) if absolute else slope]


def _logsum(at: Point) -> list[Slope]:
    total = at.reduce("sum", at.narrow)
    return [Slope(1 / at.library.where(total == 0, 1, total), singular=total == 0)]


def _logsumexp(at: Point) -> list[Slope]:
    library = at.library
    # A share in bf16 is as good as a result in it. In f16 a small one would underflow.
    x = at.narrow if at.narrow.dtype == at.result_dtype == library.bfloat16 else at.x
    top = at.framework.astype(at.reduce("max", at.framework.detach(at.narrow)), x.dtype)
    # Where the greatest element is infinite, those like it become finite, and so share equally.
    limit = library.finfo(x.dtype).max
    floor, ceiling = (
        library.where(top == sign * math.inf, sign * limit, library.full_like(top, sign * math.inf))
        for sign in (-1, 1)
    )
    shares = at.softmax(library.clip(at.hide(x, -math.inf), floor, ceiling))
    return [Slope(shares, singular=top == -math.inf)]


def _prod(at: Point) -> list[Slope]:
    """The product of the other elements, as that of the nonzero ones times that of the zeros."""
    where, x = at.library.where, at.x
    is_zero = x == 0
    of_nonzero = _product_of_others(at, where(is_zero, 1, x))
    # A lone zero stays a variable, which makes the second derivative right.
    zeros = where(is_zero, x, 0)
    other_zeros = at.count(is_zero) - at.framework.astype(is_zero, x.dtype)
    of_zeros = where(
        other_zeros == 0, 1, where(other_zeros == 1, at.reduce("sum", zeros) - zeros, 0)
    )
    return [
        Slope(where((other_zeros > 0) & at.library.isinf(of_nonzero), 0, of_nonzero) * of_zeros)
    ]


def _product_of_others(at: Point, x: Any) -> Any:
    """The product divided by each element. If the product is out of range, the element that is most
    to blame is set apart until after the division."""
    where, fixed = at.library.where, at.framework.detach(x)
    size = abs(at.reduce("prod", fixed))
    is_out_of_range = (size < at.library.finfo(x.dtype).tiny) | at.library.isinf(size)
    is_apart = is_out_of_range & at.first_greatest(where(size > 1, abs(fixed), -abs(fixed)))
    apart = where(is_out_of_range, at.reduce("sum", where(is_apart, x, 0)), 1)
    return at.reduce("prod", where(is_apart, 1, x)) / where(is_apart, 1, x / apart)


def _degrees_of_freedom(at: Point) -> tuple[Any, Any]:
    """A variance's divisor, and the outputs that have none."""
    freedom = at.count() - at.request.ddof
    return at.library.where(freedom > 0, freedom, 1), freedom <= 0


# A rule for each field of the result, or None for a field that is a count.
RULES: dict[str, tuple[Rule | None, ...]] = {
    "sum": (_sum,),
    "mean": (_mean,),
    "prod": (_prod,),
    "min": (_min,),
    "max": (_max,),
    "absmax": (_absmax,),
    "median": (_quantile,),
    "quantile": (_quantile,),
    "l1": (_l1,),
    "sumsq": (_sumsq,),
    "l2": (_l2,),
    "logsum": (_logsum,),
    "logsumexp": (_logsumexp,),
    "var": (_var,),
    "std": (_std,),
    "minmax": (_min, _max),
    "meanvar": (_mean, _var),
    "stats": (_min, _max, _absmax, _mean, _std, _l2, None, None, None),
}
# The ops whose slopes are the same for all values of the elements.
LINEAR = {"sum", "mean"}
