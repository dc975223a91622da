"""What derivatives need from PyTorch or JAX."""

from typing import Any, Protocol

from .._companions import Companion
from .._request import Request

Axes = tuple[int, ...]


class Framework(Protocol):
    """What PyTorch and JAX spell differently."""

    # `torch` or `jax.numpy`, for what they spell alike.
    library: Any

    def reduce(self, a: Any, request: Request, companion: Companion | None) -> Any:
        """warpfold's own op, which has derivatives in its turn."""

    def astype(self, a: Any, dtype: Any) -> Any: ...

    def detach(self, a: Any) -> Any: ...

    def full(self, like: Any, value: Any, dtype: Any) -> Any:
        """One number, with the rank and device of `like`."""

    def arange(self, like: Any, length: int) -> Any: ...

    def sum(self, a: Any, axes: Axes) -> Any:
        """A sum that keeps its axes, and that the framework knows to be linear."""

    def spread(self, values: Any, ids: Any, axis: int) -> Any:
        """The value of each id's group. An id may be one past the last group, and then gets 0."""

    def collect(self, a: Any, ids: Any, axis: int, groups: int) -> Any:
        """warpfold's sum of each group, which the framework knows as the transpose of `spread`."""

    def softmax(self, a: Any, axes: Axes) -> Any:
        """It works in 32 bits or more, and may give its result in them."""

    def may_be_compiled(self) -> bool: ...
