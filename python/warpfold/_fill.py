"""The value that `fill=` gives to an output with no elements."""

from typing import Any

import numpy as np

Fill = int | float | None


def as_fill(fill: Any) -> Fill:
    """`fill` as a plain number."""
    if fill is None:
        return None
    if not isinstance(fill, (int, float)):
        value = fill if hasattr(fill, "item") else np.asarray(fill)
        if value.ndim or not isinstance(value.item(), int | float):
            raise TypeError(f"fill must be a real number, not {fill!r}")
        fill = value.item()
    if isinstance(fill, int) and not -(2**63) <= fill < 2**64:
        raise ValueError("an integer fill must fit in 64 bits: give a larger one as a float")
    return int(fill) if isinstance(fill, int) else float(fill)


def check_fill(fill: Fill, dtype: str) -> None:
    """A float result rounds `fill`, and any other must hold it."""
    if fill is None or "float" in dtype:
        return
    least, greatest = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not (least <= fill <= greatest and fill == int(fill)):
        raise ValueError(f"a result of {dtype} cannot hold the fill {fill}")
