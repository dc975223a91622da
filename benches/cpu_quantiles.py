"""Times medians and quantiles on the CPU device beside NumPy, and prints a Markdown table.

Needs the warpfold wheel, built for release, and NumPy.
"""

import os
import sys
from functools import partial

import numpy as np
import warpfold

from cpu import Array, best_of, is_close

SECONDS = 0.3
# The function, the shape, and the arguments after the array.
CASES: dict[str, tuple[str, tuple[int, ...], tuple[object, ...]]] = {
    "median of rows of 4,096": ("median", (2048, 4096), (1,)),
    "median of rows of 9": ("median", (500_000, 9), (1,)),
    "median of columns of 365": ("median", (365, 20_000), (0,)),
    "median of 2^24": ("median", (1 << 24,), ()),
    "quantile 0.999 of 2^24": ("quantile", (1 << 24,), (0.999,)),
    "3 quantiles of rows of 4,096": ("quantile", (2048, 4096), ([0.01, 0.5, 0.99], 1)),
}


def speedup(name: str, dtype: type) -> float:
    function, shape, arguments = CASES[name]
    x: Array = np.random.default_rng(1).standard_normal(shape).astype(dtype)
    ours, theirs = getattr(warpfold, function), getattr(np, function)
    if not is_close(ours(x, *arguments), theirs(x.astype(float), *arguments), 1e-6):
        sys.exit(f"{name}: the results differ")
    times = [best_of(SECONDS, partial(each, x, *arguments)) for each in (ours, theirs)]
    return times[1] / times[0]


def main() -> None:
    print("| times NumPy's speed | f32 | f64 |")
    print("|---|--:|--:|")
    for name in CASES:
        print(f"| {name} |", *(f"{speedup(name, each):.1f} |" for each in (np.float32, np.float64)))
    print(f"\nNumPy {np.__version__}, {len(os.sched_getaffinity(0))} cores.")


if __name__ == "__main__":
    main()
