"""What a rule of two operands is given."""

from typing import Any

from .._request import Request, dtype_name
from .._second import Second
from .framework import Framework
from .point import Point


class Pair(Point):
    """A call with weights, or of an op of two inputs. Its operands, `x` and `y`, have one shape and
    one float type. Both are 0 where a pair is hidden, and `reduce` takes those zeros in."""

    def __init__(self, framework: Framework, request: Request, a: Any, second: Second) -> None:
        library, shape = framework.library, second.common_shape(a.shape)
        types = a.dtype, second.array.dtype, getattr(library, str(request.dtype))
        dtype = (
            library.float64 if any(each == library.float64 for each in types) else library.float32
        )
        x, y = (
            library.broadcast_to(framework.astype(each, dtype), shape) for each in (a, second.array)
        )
        super().__init__(framework, request._replace(skip_nan=False), x, None)
        self.operands, self.ord = [x, y], second.ord
        if second.role == "weights":
            # A finite element of no weight is kept, because its weight still has a derivative.
            self.kept = (y != 0) | library.isfinite(x)
            if request.skip_nan:
                self.kept = self.kept & ~library.isnan(x)
        elif request.skip_nan:
            self.kept = ~(library.isnan(x) | library.isnan(y))
        self.y = self.hide(y, 0)

    def weighted(self, op: str, values: Any) -> Any:
        """As `reduce`, with `y` for weights."""
        ddof = self.request.ddof
        request = Request(op, False, self.axes, True, dtype_name(self.wide_dtype), ddof, False)
        return self.framework.reduce(values, request, Second(self.y, "weights"))

    def times_weights(self, values: Any) -> Any:
        """A weight of zero gives zero, whatever its value."""
        library = self.library
        return self.y * library.where((self.y == 0) & ~library.isfinite(values), 0, values)

    def if_weighed(self, values: Any, fill: float) -> Any:
        """`values`, with `fill` for each element of no weight."""
        return self.library.where(self.y == 0, fill, values)
