"""Steps that several rules share."""

import math
from collections.abc import Callable
from typing import Any

from .._ranks import Ranks
from .point import Point, Slope


def sign_of(at: Point, x: Any) -> Any:
    # PyTorch's own gives 0 for NaN.
    return at.library.where(at.library.isnan(x), x, at.library.sign(x))


def safe_scale(at: Point, x: Any) -> Any:
    """A power of two for each output, which takes its `x` far from overflow and underflow."""
    greatest = at.reduce("absmax", at.framework.detach(x))
    step = 2.0 ** (math.frexp(at.library.finfo(at.wide_dtype).max)[1] // 3)
    # It takes none below 1, where a smaller element's slope would be lost.
    scale = at.library.where(greatest > step, 1 / step, at.number(1))
    scale = at.library.where(greatest > step**2, step**-2, scale)
    return at.library.where(greatest < 1 / step, step**2, scale)


def centred(at: Point, x: Any, mean_of: Callable[[Any], Any]) -> Any:
    """`x` less its mean. The second step takes out the rounding of the first mean, which may be as
    large as the differences."""
    mean = at.framework.detach(mean_of(x))
    rest = mean_of(x := x - mean)
    # Any more than that comes from the rounding of large differences.
    most = abs(mean) * (at.library.finfo(x.dtype).eps / 2)
    return x - (rest - at.framework.detach(rest - at.library.clip(rest, -most, most)))


def direction(at: Point, x: Any) -> Slope:
    """The slope of the length of `x`."""
    length = at.reduce("l2", x)
    return Slope(x / at.library.where(length == 0, 1, length), singular=length == 0)


def shared_by_ties(at: Point, op: str, x: Any, ranks: Ranks | None = None) -> Slope:
    """As in the arg ops, a NaN beats every number."""
    is_extreme = (x == at.framework.astype(at.reduce(op, x, ranks), x.dtype)) | at.library.isnan(x)
    return Slope(1 / at.library.clip(at.count(is_extreme), 1), where=is_extreme)


def greatest_magnitude(at: Point, x: Any) -> Slope:
    """The slope of the infinity norm of `x`."""
    x = at.for_comparison(x)
    slope = shared_by_ties(at, "max", abs(x))
    return slope._replace(value=slope.value * sign_of(at, x))
