"""The keywords that bring a second array into a call, and what that does to the result."""

from collections.abc import Mapping, Sequence
from typing import Any, SupportsIndex, TypedDict

from . import _ranks
from ._fill import as_fill
from ._groups import Groups, as_count
from ._native import Reduction
from ._request import Request
from ._second import ROLES, Second

# An array that accompanies the input, with its options. Both kinds are named tuples, and have:
# - `array`, `fill`, and a plural `name` for messages;
# - `is_operand`: whether results have derivatives against the array;
# - `is_uncounted`: whether the result's shape depends on the array's values;
# - `keywords()`, the inverse of `parse`;
# - `join(values, array)`, the native input for the two borrowed arrays;
# - `native_dtype`, `resolve` and `result_shape`, as the functions below.
Companion = Groups | Second


class Keywords(TypedDict, total=False):
    """Every function takes these, though none takes them all at once."""

    where: Any
    weights: Any
    offsets: Any
    by: Any
    groups: SupportsIndex | None
    fill: Any


_KEYWORDS = tuple(Keywords.__annotations__)
# The ops of two inputs pass these arguments on as keywords.
_OWN_KEYWORDS = {"dot": ("b",), "cosine": ("b",), "distance": ("b", "ord")}
ARRAY_KEYWORDS = ("b", "where", "weights", "by", "offsets")


def parse(op: str, keywords: Mapping[str, Any], initial: Any) -> Companion | None:
    """What the other keywords of a call of `op` ask for. Dynamo follows this."""
    for keyword in keywords:
        if keyword not in _KEYWORDS and keyword not in _OWN_KEYWORDS.get(op, ()):
            raise TypeError(f"got an unexpected keyword argument '{keyword}'")
    if op in _OWN_KEYWORDS and keywords.get("b") is None:
        raise TypeError(f"{op} needs a second array, b")
    given = [keyword for keyword in ARRAY_KEYWORDS if keywords.get(keyword) is not None]
    if given and op in _ranks.OPS:
        advice = f", nor is a masked array: put NaN for what the mask hides, and use nan{op}"
        refusal = f"{op} with {given[0]}= is not supported"
        raise ValueError(refusal + advice if given[0] == "where" else refusal)
    if len(given) > 1:
        if given[0] == "by":
            raise ValueError("by= and offsets= are two ways to make groups: give only one")
        first = op if given[0] == "b" else f"{given[0]}="
        raise ValueError(f"{first} with {given[1]}= is not supported")
    keyword, n, fill = given[0] if given else "", keywords.get("groups"), keywords.get("fill")
    if keyword in ("by", "offsets"):
        if initial is not None:
            raise ValueError("initial= cannot be combined with by= or offsets=: see fill=")
        return Groups(keywords[keyword], keyword == "by", as_count(n), as_fill(fill))
    if n is not None:
        raise ValueError("groups= needs by= or offsets=")
    if fill is not None and keyword != "where":
        raise ValueError("fill= needs where=, by= or offsets=")
    if initial is not None and (fill is not None or keyword == "weights"):
        raise ValueError(f"initial= with {'weights' if fill is None else 'fill'}= is not supported")
    if not given:
        return None
    return Second(keywords[keyword], ROLES[keyword], as_fill(fill), _norm(keywords.get("ord", 2)))


def _norm(order: Any) -> float:
    """It gives a constant, even for one of Dynamo's symbols."""
    for known in (2.0, 1.0, float("inf")):
        if order == known:
            return known
    raise ValueError(f"ord must be 1, 2 or math.inf, not {order!r}")


def operands(a: Any, companion: Companion | None) -> list[Any]:
    """The arrays that a result has derivatives against."""
    return [a, companion.array] if companion is not None and companion.is_operand else [a]


def common_shape(shape: Sequence[Any], companion: Companion | None) -> tuple[Any, ...]:
    """The shape whose axes a request names, for an input of `shape`."""
    return companion.common_shape(shape) if isinstance(companion, Second) else tuple(shape)


def native_dtype(request: Request, source: str, companion: Companion | None) -> str:
    """The type that the native library gives for elements of type `source`."""
    if companion is None:
        return Reduction(*request).result_dtype(source)
    return companion.native_dtype(request, source)


def resolve(
    request: Request, shape: Sequence[Any], source: str, companion: Companion | None
) -> Request:
    """As `Request.resolve`, with or without a companion."""
    if companion is None:
        return request.resolve(shape, source)
    return companion.resolve(request, shape, source)


def result_shape(
    request: Request, shape: Sequence[Any], companion: Companion | None
) -> tuple[Any, ...]:
    """As `Request.result_shape`, with or without a companion."""
    if companion is None:
        return request.result_shape(shape)
    return companion.result_shape(request, shape)
