"""Correctly rounded reductions of NumPy, PyTorch, CuPy and JAX arrays, on their own device.

    >>> import numpy, warpfold
    >>> warpfold.l2(numpy.array([[3.0, 4.0], [5.0, 12.0]]), axis=1)
    array([ 5., 13.])

The functions take NumPy's arguments, and return the kind of array that they are given. There is no
autograd. `warpfold.dask` has the same functions for Dask arrays.

`Partial` reduces an array that comes in parts.
"""

from . import _functions, _kinds, _native
from ._partial import Partial as Partial

__version__ = _native.VERSION

_functions.define(globals(), _kinds.reduce)
