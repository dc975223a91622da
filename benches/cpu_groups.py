"""Times sums of segments and groups on the CPU device beside NumPy, and prints a Markdown table.

Needs cargo, NumPy and ml_dtypes.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from cpu import DTYPES, Array, best_of, build, is_close

Random = np.random.Generator
ELEMENTS = 1 << 24


def pareto(random: Random, count: int, most: int) -> Array:
    return np.minimum((1 - random.random(count)) ** (-1 / 1.1), most).astype(np.int64)


# The lengths of the segments, and the elements in a row.
SEGMENTS: dict[str, tuple[Callable[[Random], Array], int]] = {
    "lengths 0 to 19": (lambda random: random.integers(0, 20, 1_500_000), 1),
    "Pareto lengths": (lambda random: pareto(random, 1_750_000, 2_500_000), 1),
    "lengths 20 to 199": (lambda random: random.integers(20, 200, 150_000), 1),
    "lengths 200 to 1999": (lambda random: random.integers(200, 2000, 15_000), 1),
    "lengths up to 200,000": (lambda random: random.integers(1, 200_000, 160), 1),
    "Pareto lengths, rows of 64": (lambda random: pareto(random, 35_000, 25_000), 64),
    "lengths up to 1024, rows of 1024": (lambda random: random.integers(1, 1024, 32), 1024),
}
# How many groups, and the id of each element.
GROUPS: dict[str, tuple[int, Callable[[Random, int], Array]]] = {
    "12 groups": (12, lambda random, count: random.integers(0, count, ELEMENTS)),
    "1000 groups": (1000, lambda random, count: random.integers(0, count, ELEMENTS)),
    "1000 groups, sorted": (1000, lambda _, count: np.arange(ELEMENTS) * count // ELEMENTS),
    "2^20 groups": (1 << 20, lambda random, count: random.integers(0, count, ELEMENTS)),
}


def measure(name: str, dtype: str, binary: str, seconds: float) -> tuple[float, float]:
    """The best times of warpfold and of NumPy."""
    random = np.random.default_rng(1)
    cut: str | dict[str, int]
    if name in SEGMENTS:
        make_lengths, width = SEGMENTS[name]
        # reduceat takes no segment that starts at the end, and gives an element for an empty one.
        lengths = np.append(make_lengths(random), 1)
        index, cut = np.append(0, lengths.cumsum()), "offsets"
        shape = [int(index[-1])] + [width] * (width > 1)
        is_compared = lengths > 0
    else:
        count, make_ids = GROUPS[name]
        index, cut, shape = make_ids(random, count), {"ids": count}, [ELEMENTS]
        is_compared = np.ones(count, bool)

    def with_numpy(x: Array) -> Array:
        return np.add.reduceat(x, index[:-1]) if name in SEGMENTS else np.bincount(index, x, count)

    x = random.standard_normal(shape).astype(DTYPES[dtype])
    case = {"op": "sum", "dtype": dtype, "shape": shape, "axes": [0], "groups": cut}
    with tempfile.TemporaryDirectory() as folder:
        x.tofile(Path(folder, "input"))
        index.astype(np.int64).tofile(Path(folder, "index"))
        times = json.loads(
            subprocess.check_output([binary, json.dumps(case), str(seconds), folder])
        )
        ours = np.fromfile(Path(folder, "warpfold"), x.dtype).reshape(-1, *shape[1:])
    if not is_close(ours[is_compared], with_numpy(x.astype(np.float64))[is_compared], 1e-6):
        sys.exit(f"{name}: the results differ")
    return times["warpfold"], best_of(seconds, lambda: with_numpy(x))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", help="a time-cpu that is built already")
    parser.add_argument("--match", default="", help="a regular expression for the cases' names")
    parser.add_argument("--seconds", type=float, default=0.3, help="spent on each side of a case")
    parser.add_argument("--rounds", type=int, default=3, help="the best time counts")
    arguments = parser.parse_args()
    binary, load, dtypes = arguments.binary or build(), os.getloadavg()[0], ["f32", "f64"]
    names = [name for name in [*SEGMENTS, *GROUPS] if re.search(arguments.match, name)]
    cases = [(name, dtype) for name in names for dtype in dtypes]
    rounds = [
        {case: measure(*case, binary, arguments.seconds) for case in cases}
        for _ in range(arguments.rounds)
    ]
    print("| case |", *(f"{dtype}, ms | times NumPy's speed |" for dtype in dtypes))
    print("|---|" + "--:|--:|" * len(dtypes))
    ratios: dict[str, list[float]] = {dtype: [] for dtype in dtypes}
    for name in names:
        print(f"| {name} |", end="")
        for dtype, seen in ratios.items():
            ours, theirs = np.min([times[name, dtype] for times in rounds], axis=0)
            seen.append(theirs / ours)
            print(f" {1e3 * ours:.3g} | {seen[-1]:.2f} |", end="")
        print()
    means = (f"| **{statistics.geometric_mean(seen):.2f}** |" for seen in ratios.values())
    print("| **geometric mean** |", *means)
    print(f"\nNumPy {np.__version__}, {len(os.sched_getaffinity(0))} cores.", end=" ")
    print(f"Load average {load:.1f} before and {os.getloadavg()[0]:.1f} after.")


if __name__ == "__main__":
    main()
