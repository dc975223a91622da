"""Which elements make which output: all those along some axes, those of them that a mask shows, or
those of a group."""

from typing import Any

from .._companions import Companion
from .._groups import Groups
from .._request import Request
from .._second import Second
from .framework import Framework


class Whole:
    """Each output has all the elements along the request's axes."""

    # What tells a reduction so.
    companion: Companion | None = None
    # The elements that belong to an output, if not all do.
    members: Any = None

    def __init__(self, framework: Framework, request: Request) -> None:
        self.framework, self.axes = framework, request.axes

    def spread(self, outputs: Any) -> Any:
        """Makes `outputs`, which have the input's rank, broadcast to their elements."""
        return outputs

    def sum(self, values: Any) -> Any:
        """The transpose of `spread`."""
        return self.framework.sum(values, self.axes)


class Masked(Whole):
    """Each output has those of its elements that a mask shows."""

    def __init__(self, framework: Framework, request: Request, a: Any, mask: Second) -> None:
        super().__init__(framework, request)
        library = framework.library
        self.companion = mask._replace(fill=None)
        self.members = library.broadcast_to(framework.astype(mask.array, library.bool), a.shape)


class Grouped(Whole):
    """Each output has a group of the rows along one axis."""

    def __init__(self, framework: Framework, request: Request, a: Any, groups: Groups) -> None:
        super().__init__(framework, request)
        library, (axis,) = framework.library, self.axes
        self.companion, self.number, rows = groups._replace(fill=None), groups.number, a.shape[axis]
        # An unsigned id that this makes negative is in no group either way.
        ids = framework.astype(groups.array, framework.arange(a, 0).dtype)
        if not groups.by_ids:
            offsets = library.clip(ids, 0, rows)
            ids = library.searchsorted(offsets, framework.arange(a, rows), side="right") - 1
        members = (ids >= 0) & (ids < self.number)
        self.ids = library.where(members, ids, self.number)
        self.members = members.reshape([rows if each == axis else 1 for each in range(a.ndim)])

    def spread(self, outputs: Any) -> Any:
        return self.framework.spread(outputs, self.ids, self.axes[0])

    def sum(self, values: Any) -> Any:
        return self.framework.collect(values, self.ids, self.axes[0], self.number)
