"""Reductions of a list of arrays of one library, on one device, in one native call.

    >>> import numpy, warpfold
    >>> warpfold.many.l2([numpy.float32([3, 4]), numpy.float16([[12]])])
    np.float32(13.0)

`each=True` gives a vector, with a value for each array. Shapes, strides and float types may
differ. A float result has the widest of the types, and at least 32 bits.
"""

from ._lists import function as _function

sum = _function("sum")
nansum = _function("nansum")
mean = _function("mean")
nanmean = _function("nanmean")
l1 = _function("l1")
nanl1 = _function("nanl1")
l2 = _function("l2")
nanl2 = _function("nanl2")
sumsq = _function("sumsq")
nansumsq = _function("nansumsq")
min = _function("min")
nanmin = _function("nanmin")
max = _function("max")
nanmax = _function("nanmax")
absmax = _function("absmax")
nanabsmax = _function("nanabsmax")
