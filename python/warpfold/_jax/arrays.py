"""What JAX's arrays have in common, whether they are concrete, traced or being lowered."""

from typing import Any

import jax

from .._kinds.kind import NumPyLike


class JaxArrays(NumPyLike):
    """XLA has no views, so the parts of a complex array are a copy."""

    def __init__(self) -> None:
        super().__init__(jax.numpy)

    def to_parts(self, a: Any) -> Any:
        return jax.numpy.stack([a.real, a.imag], -1)

    def from_parts(self, parts: Any) -> Any:
        return jax.lax.complex(parts[..., 0], parts[..., 1])
