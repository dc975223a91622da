"""What a rule is given, and what it gives back."""

import math
from typing import Any, NamedTuple

from .._companions import Companion
from .._groups import Groups
from .._ranks import Ranks
from .._request import Request, dtype_name
from .framework import Framework
from .outputs import Grouped, Masked, Whole


class Slope(NamedTuple):
    """The derivative of each output against each of its elements in one operand. The arrays
    broadcast to the input. A mask gives 0 even where 0 would be multiplied by NaN or infinity."""

    value: Any
    # The elements that affect their output, if not all do.
    where: Any = None
    # The outputs that have no derivative, and get 0. Their `value` must still be finite.
    singular: Any = None
    # Multiplies the derivative, if `value` times it might overflow.
    factor: float = 1


class Point:
    """One call, at which a derivative is taken. A rule need not think of hidden elements, such as
    skipped NaNs, masked elements and those in no group: here they are 0 and take no part in a
    reduction, and their slopes are dropped. Nor need it think of groups: each element is given its
    own group's results."""

    def __init__(
        self, framework: Framework, request: Request, a: Any, companion: Companion | None
    ) -> None:
        """`request` is resolved, and `companion` is not an operand."""
        self.framework, self.library = framework, (library := framework.library)
        self.request, self.operands = request, [a]
        self.shape, self.axes = tuple(a.shape), request.axes
        self.outputs = Whole(framework, request)
        if isinstance(companion, Groups):
            self.outputs = Grouped(framework, request, a, companion)
        elif companion is not None:
            self.outputs = Masked(framework, request, a, companion)
        self.is_grouped = isinstance(companion, Groups)
        self.result_dtype = getattr(library, str(request.dtype))
        self.wide_dtype = library.float64 if a.dtype == library.float64 else library.float32
        self._input = a = framework.astype(a, self.arithmetic_dtype(a))
        self._narrow = None
        self._skips = request.op == "stats" or request.skip_nan
        # The elements that take part, if not all do.
        self.kept = self.outputs.members
        if self._skips:
            is_number = library.isfinite(a) if request.op == "stats" else ~library.isnan(a)
            self.kept = is_number if self.kept is None else is_number & self.kept

    @property
    def narrow(self) -> Any:
        """The input in its own type, which is cheaper to read than `x`."""
        if self._narrow is None:
            self._narrow = self.hide(self._input, 0)
        return self._narrow

    @property
    def x(self) -> Any:
        """The input, in 32 bits or more."""
        return self.framework.astype(self.narrow, self.wide_dtype)

    def arithmetic_dtype(self, a: Any) -> Any:
        """The type of `a`, unless that is an 8-bit float, which is only for storage."""
        return self.library.float32 if a.dtype.itemsize == 1 else a.dtype

    def number(self, value: Any) -> Any:
        return self.framework.full(self._input, value, self.wide_dtype)

    def hide(self, values: Any, fill: float) -> Any:
        """`values`, with `fill` for each hidden element."""
        return values if self.kept is None else self.library.where(self.kept, values, fill)

    def reduce(self, op: str, values: Any, ranks: Ranks | None = None) -> Any:
        """`op` of each output's `values`, in the type of `x`. It broadcasts to the input."""
        values = self.hide(values, math.nan) if self._skips else values
        dtype = dtype_name(self.wide_dtype)
        return self.outputs.spread(self._run(op, values, self._skips, dtype, ranks))

    def count(self, mask: Any = None) -> Any:
        """How many elements each output has, or how many of those are in `mask`."""
        if self.kept is not None:
            mask = self.kept if mask is None else mask & self.kept
        if mask is None:
            return self.number(math.prod(self.shape[axis] for axis in self.axes))
        counts = self.framework.astype(self._run("count-nonzero", mask), self.wide_dtype)
        return self.outputs.spread(counts)

    def first_greatest(self, values: Any) -> Any:
        """A mask of one element in each output: the first with the greatest of `values`."""
        index = self.outputs.spread(self._run("argmax", self.hide(values, -math.inf)))
        shape = [extent if axis in self.axes else 1 for axis, extent in enumerate(self.shape)]
        return self.framework.arange(values, math.prod(shape)).reshape(shape) == index

    def softmax(self, values: Any) -> Any:
        """Of each output's `values`. It works in 32 bits or more, and may give its result in them."""
        if not self.is_grouped:
            return self.framework.softmax(values, self.axes)
        values = self.framework.astype(values, self.wide_dtype)
        powers = self.library.exp(values - self.reduce("max", self.framework.detach(values)))
        return powers / self.reduce("sum", powers)

    def for_comparison(self, values: Any) -> Any:
        """`values`, detached, with the same bits at each use. A compiler may compute an array
        again, or in a wider type, so that no element equals their maximum. It cannot see into a
        reduction over no axes, which is a copy."""
        a, copy = self.framework.detach(values), Request("max", False, (), True, None, 0.0, False)
        return self.framework.reduce(a, copy, None) if self.framework.may_be_compiled() else a

    def _run(
        self,
        op: str,
        values: Any,
        skip_nan: bool = False,
        dtype: str | None = None,
        ranks: Ranks | None = None,
    ) -> Any:
        request = Request(op, skip_nan, self.axes, True, dtype, 0.0, False, ranks)
        return self.framework.reduce(values, request, self.outputs.companion)
