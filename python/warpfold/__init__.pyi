from ._functions import Arg, Count, Max, MeanVar, MinMax, Sum, Summary, Var
from ._functions import Stats as Stats

__version__: str

sum: Sum
nansum: Sum
mean: Sum
nanmean: Sum
prod: Sum
nanprod: Sum
l1: Sum
nanl1: Sum
l2: Sum
nanl2: Sum
sumsq: Sum
nansumsq: Sum
logsum: Sum
nanlogsum: Sum
logsumexp: Sum
nanlogsumexp: Sum
min: Max
nanmin: Max
max: Max
nanmax: Max
absmax: Max
nanabsmax: Max
any: Max
all: Max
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
