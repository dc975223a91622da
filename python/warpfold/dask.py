"""warpfold's functions for Dask arrays of NumPy chunks. They are lazy, and return Dask arrays."""

from . import _functions, _tree

_functions.define(globals(), _tree.reduce)
