"""What a rule is given, and what it gives back."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from .._request import Request, dtype_name

Axes = tuple[int, ...]


class Framework(Protocol):
    """What PyTorch and JAX spell differently."""

    # `torch` or `jax.numpy`, for what they spell alike.
    library: Any

    def reduce(self, a: Any, request: Request) -> Any:
        """warpfold's own op, which has derivatives in its turn."""

    def astype(self, a: Any, dtype: Any) -> Any: ...

    def detach(self, a: Any) -> Any: ...

    def full(self, like: Any, value: Any, dtype: Any) -> Any:
        """One number, with the rank and device of `like`."""

    def arange(self, like: Any, length: int) -> Any: ...

    def sum(self, a: Any, axes: Axes) -> Any:
        """A sum that keeps its axes, and that the framework knows to be linear."""

    def softmax(self, a: Any, axes: Axes) -> Any:
        """It works in 32 bits or more, and may give its result in them."""

    def may_be_compiled(self) -> bool: ...


class Slope(NamedTuple):
    """The derivative of each output against each of its elements in one operand. The arrays
    broadcast to the input. A mask gives 0 even where 0 would be multiplied by NaN or infinity."""

    value: Any
    # The elements that affect their output, if not all do.
    where: Any = None
    # The outputs that have no derivative, and get 0. Their `value` must still be finite.
    singular: Any = None


class Point:
    """One call, at which a derivative is taken. A rule need not think of hidden elements, such as
    skipped NaNs: here they are 0 and take no part in a reduction, and their slopes are dropped."""

    def __init__(self, framework: Framework, request: Request, operands: Sequence[Any]) -> None:
        """`request` is resolved, and `operands` have one shape."""
        a, library = operands[0], framework.library
        self.framework, self.library = framework, library
        self.request, self.operands = request, operands
        self.shape, self.axes = tuple(a.shape), request.axes
        self.result_dtype = getattr(library, str(request.dtype))
        self.wide_dtype = library.float64 if a.dtype == library.float64 else library.float32
        a = framework.astype(a, self.arithmetic_dtype(a))
        # The elements that take part, if not all do.
        self.kept = None
        if request.op == "stats":
            self.kept = library.isfinite(a)
        elif request.skip_nan:
            self.kept = ~library.isnan(a)
        # The input in its own type, which is cheaper to read than `x`.
        self.narrow = self.hide(a, 0)

    @property
    def x(self) -> Any:
        """The input, in 32 bits or more."""
        return self.framework.astype(self.narrow, self.wide_dtype)

    def arithmetic_dtype(self, a: Any) -> Any:
        """The type of `a`, unless that is an 8-bit float, which is only for storage."""
        return self.library.float32 if a.dtype.itemsize == 1 else a.dtype

    def number(self, value: Any) -> Any:
        return self.framework.full(self.narrow, value, self.wide_dtype)

    def hide(self, values: Any, fill: float) -> Any:
        """`values`, with `fill` for each hidden element."""
        return values if self.kept is None else self.library.where(self.kept, values, fill)

    def reduce(self, op: str, values: Any) -> Any:
        """`op` of each output's `values`, in the type of `x`. It broadcasts to the input."""
        values, dtype = self.hide(values, math.nan), dtype_name(self.wide_dtype)
        return self._run(op, values, self.axes, self.kept is not None, dtype)

    def count(self, mask: Any = None) -> Any:
        """How many elements each output has, or how many of those are in `mask`."""
        if self.kept is not None:
            mask = self.kept if mask is None else mask & self.kept
        if mask is None:
            return self.number(math.prod(self.shape[axis] for axis in self.axes))
        return self.framework.astype(self._run("count-nonzero", mask, self.axes), self.wide_dtype)

    def first_greatest(self, values: Any) -> Any:
        """A mask of one element in each output: the first with the greatest of `values`."""
        index = self._run("argmax", self.hide(values, -math.inf), self.axes)
        shape = [extent if axis in self.axes else 1 for axis, extent in enumerate(self.shape)]
        return self.framework.arange(values, math.prod(shape)).reshape(shape) == index

    def for_comparison(self) -> Any:
        """`narrow`, detached, with the same bits at each use. A compiler may compute an array
        again, or in a wider type, so that no element equals their maximum. It cannot see into a
        reduction over no axes, which is a copy."""
        a = self.framework.detach(self.narrow)
        return self._run("max", a, ()) if self.framework.may_be_compiled() else a

    def _run(
        self, op: str, values: Any, axes: Axes, skip_nan: bool = False, dtype: str | None = None
    ) -> Any:
        return self.framework.reduce(values, Request(op, skip_nan, axes, True, dtype, 0.0, False))
