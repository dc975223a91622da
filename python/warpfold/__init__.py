"""Correctly rounded reductions of NumPy, PyTorch, CuPy and JAX arrays, on their own device.

    >>> import numpy, warpfold
    >>> warpfold.l2(numpy.array([[3.0, 4.0], [5.0, 12.0]]), axis=1)
    array([ 5., 13.])

The functions take NumPy's arguments, and return the kind of array that they are given. With
`offsets=` or `by=` they reduce each segment or group along an axis. `where=` masks elements,
`weights=` weighs them, and `dot`, `cosine` and `distance` read two arrays. They have gradients in
PyTorch and JAX, and work under `torch.compile` and `jax.jit`. `warpfold.dask` has the same functions
for Dask arrays, `warpfold.many` reduces lists of arrays, and `Partial` reduces an array that comes
in parts.
"""

import sys as _sys

from . import _functions, _kinds, _native
from . import many as many
from ._partial import Partial as Partial

__version__ = _native.VERSION

_functions.define(globals(), _kinds.reduce)

# A saved PyTorch program needs the operators before any call is made.
if hasattr(_sys.modules.get("torch.library"), "register_vmap"):
    from ._torch import operators as _operators  # noqa: F401
