"""Times masks, weights and dot on the CPU device beside NumPy, and prints a Markdown table.

Needs the warpfold wheel, built for release, and NumPy.
"""

import os
import sys
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
import warpfold

from cpu import Array, best_of, is_close

SHAPE = (4096, 4096)
SECONDS = 0.3
Formula = Callable[[Array, Array, int], Array]

# The second input's kind and shape, then warpfold's spelling and NumPy's.
CASES: dict[str, tuple[type, tuple[int, int], Formula, Formula]] = {
    f"{op}, {kind} mask": (
        bool,
        shape,
        partial(lambda op, x, mask, axis: getattr(warpfold, op)(x, axis, where=mask), op),
        partial(lambda op, x, mask, axis: getattr(np, op)(x, axis, where=mask), op),
    )
    for op in ("sum", "var")
    for kind, shape in [("whole", SHAPE), ("broadcast", (SHAPE[0], 1))]
} | {
    f"mean, {kind} weights": (
        float,
        shape,
        lambda x, w, axis: warpfold.mean(x, axis, weights=w),
        lambda x, w, axis: np.average(x, axis, np.broadcast_to(w, SHAPE)),
    )
    for kind, shape in [("whole", SHAPE), ("broadcast", (SHAPE[0], 1))]
}
CASES["dot"] = (
    float,
    SHAPE,
    warpfold.dot,
    lambda x, y, axis: np.vecdot(np.moveaxis(x, axis, -1), np.moveaxis(y, axis, -1)),
)


def speedup(name: str, dtype: type, axis: int) -> float:
    kind, shape, ours, theirs = CASES[name]
    random = np.random.default_rng(1)
    x: Array = random.standard_normal(SHAPE).astype(dtype)
    draw = random.random(shape)
    second = draw > 0.3 if kind is bool else draw.astype(dtype)
    wanted = theirs(x.astype(float), second.astype(kind), axis)
    if not is_close(np.nan_to_num(ours(x, second, axis)), np.nan_to_num(wanted), 1e-6):
        sys.exit(f"{name}: the results differ")
    times = [best_of(SECONDS, partial(formula, x, second, axis)) for formula in (ours, theirs)]
    return times[1] / times[0]


def main() -> None:
    # NumPy warns of each row that a mask leaves empty.
    warnings.simplefilter("ignore", RuntimeWarning)
    print("| times NumPy's speed | f32 rows | f32 columns | f64 rows | f64 columns |")
    print("|---|--:|--:|--:|--:|")
    for name in CASES:
        ratios = [speedup(name, *each) for each in product([np.float32, np.float64], [1, 0])]
        print(f"| {name} |", *(f"{ratio:.1f} |" for ratio in ratios))
    print(f"\nNumPy {np.__version__}, {len(os.sched_getaffinity(0))} cores.")


if __name__ == "__main__":
    main()
