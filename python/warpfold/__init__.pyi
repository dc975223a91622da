from . import many as many
from ._partial import Partial as Partial
from ._signatures import (
    All,
    Arg,
    Count,
    Distance,
    Dot,
    Max,
    Mean,
    MeanVar,
    Median,
    MinMax,
    Quantile,
    Sum,
    Summary,
    Var,
)
from ._signatures import Stats as Stats

__version__: str

sum: Sum
nansum: Sum
mean: Mean
nanmean: Mean
prod: Sum
nanprod: Sum
l1: Mean
nanl1: Mean
l2: Mean
nanl2: Mean
sumsq: Mean
nansumsq: Mean
logsum: Mean
nanlogsum: Mean
logsumexp: Mean
nanlogsumexp: Mean
min: Max
nanmin: Max
max: Max
nanmax: Max
absmax: All
nanabsmax: All
any: All
all: All
argmin: Arg
nanargmin: Arg
argmax: Arg
nanargmax: Arg
var: Var
nanvar: Var
std: Var
nanstd: Var
count_nonzero: Count
minmax: MinMax
nanminmax: MinMax
meanvar: MeanVar
nanmeanvar: MeanVar
stats: Summary
median: Median
nanmedian: Median
quantile: Quantile
nanquantile: Quantile
dot: Dot
nandot: Dot
cosine: Dot
nancosine: Dot
distance: Distance
nandistance: Distance
