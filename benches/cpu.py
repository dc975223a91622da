"""Times the CPU device beside NumPy and ndarray, checks the results, and prints Markdown tables.

Needs cargo, NumPy and ml_dtypes.
"""

import argparse
import functools
import json
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

# These can hold OpenBLAS to an older processor. It reads them when NumPy is imported.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Axes = tuple[int, ...]
Case = dict[str, Any]

HERE = Path(__file__).resolve().parent
DTYPES: dict[str, Any] = {
    "bool": np.bool_,
    "u8": np.uint8,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "u64": np.uint64,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
}
# A large case keeps an eighth of its first long axis, which is still more than a CPU's caches hold.
LARGE, SHRINK, LONG_AXIS = 1 << 24, 8, 64
# Inputs repeat this many random values: a prime, so that no two rows are alike.
PERIOD = 1_000_003


def logsumexp(x: Array, axis: Axes) -> Any:
    peak = x.max(axis, keepdims=True)
    return np.log(np.exp(x - peak).sum(axis)) + peak.squeeze(axis)


def stats(x: Array, axis: Axes) -> Any:
    assert len(axis) == x.ndim, "only the statistics of a whole tensor are written here"
    x = x.astype(np.float64, copy=False).ravel()
    is_finite = np.isfinite(x)
    finite = x if is_finite.all() else x[is_finite]
    least, greatest = finite.min(), finite.max()
    nans = np.count_nonzero(np.isnan(x)) if finite.size < x.size else 0
    moments = [finite.mean(), finite.std(), np.linalg.norm(finite)]
    counts = [nans, x.size - finite.size - nans, np.count_nonzero(x == 0)]
    return np.array([least, greatest, max(-least, greatest), *moments, *counts])


def l2(x: Array, axis: Axes) -> Any:
    # Over all axes, NumPy's own norm is a BLAS call; over more than two, it has none.
    return np.linalg.norm(x) if len(axis) == x.ndim else np.sqrt((x * x).sum(axis))


def with_numpy(case: Case, x: Array) -> Any:
    written: dict[str, Callable[[Array, Axes], Any]] = {
        "l2": l2,
        "logsumexp": logsumexp,
        "stats": stats,
        "argmax": lambda x, axis: x.argmax(axis[0]),
        "count-nonzero": lambda x, axis: np.count_nonzero(x, axis if x.ndim > 1 else None),
    }
    name = ("nan" if case.get("skip_nan") else "") + case["op"]
    return (written.get(name) or getattr(np, name))(x, tuple(case["axes"]))


def shrunk(case: Case) -> Case:
    shape = list(case["shape"])
    if math.prod(shape) > LARGE:
        shape[next(axis for axis, extent in enumerate(shape) if extent >= LONG_AXIS)] //= SHRINK
    return {**case, "shape": shape}


@functools.cache
def random_values(dtype: str, has_nans: bool) -> Array:
    """Standard normal floats, of which 1% may be NaN; or integers of up to 32 bits."""
    rng = np.random.default_rng(0)
    is_float = "f" in dtype
    values: Array = (
        rng.standard_normal(PERIOD) if is_float else rng.integers(-(2**31), 2**31, PERIOD)
    )
    if has_nans:
        values[rng.random(PERIOD) < 0.01] = np.nan
    return values > 0 if dtype == "bool" else values.astype(DTYPES[dtype])


def make_input(case: Case) -> tuple[Array, Array]:
    """The memory that a case reads, and its view of that."""
    shape, strides = case["shape"], case.get("strides")
    size = 1 + int(np.dot(np.subtract(shape, 1), strides)) if strides else math.prod(shape)
    memory = np.resize(random_values(case["dtype"], case.get("skip_nan", False)), size)
    if case.get("values"):
        memory[:] = {"zeros": 0, "ones": 1}[case["values"]]
    in_bytes = strides and [stride * memory.itemsize for stride in strides]
    x: Array = np.ndarray(shape, memory.dtype, memory, strides=in_bytes)
    if scale := case.get("softmax_scale"):
        x[:] = np.exp(scale * (x - x.max(-1, keepdims=True)))
        x /= x.sum(-1, keepdims=True)
    return memory, x


def best_of(seconds: float, run: Callable[[], Any]) -> float:
    """The least time of the runs that fill `seconds`."""
    times: list[float] = []
    while sum(times) < seconds:
        start = time.perf_counter()
        with np.errstate(all="ignore"):
            run()
        times.append(time.perf_counter() - start)
    return min(times)


def is_close(got: Array, exact: Array, tolerance: float) -> bool:
    """Relative to the result, or for one that nearly cancels, to the elements' own size of 1."""
    return bool(np.allclose(got.astype(np.float64), exact, rtol=tolerance, atol=tolerance))


def measure(case: Case, binary: str, seconds: float, checks: bool) -> dict[str, Any]:
    memory, x = make_input(case)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        memory.tofile(folder / "input")
        times = json.loads(
            subprocess.check_output([binary, json.dumps(case), str(seconds), folder])
        )
        ours = np.fromfile(folder / "warpfold", DTYPES[times["result"]])
        theirs = np.fromfile(folder / "ndarray", x.dtype) if times["ndarray"] else None
    times["numpy"] = best_of(seconds, lambda: with_numpy(case, x))
    if checks:
        check(case, x, ours, theirs)
    return {**times, "bytes": x.nbytes + ours.nbytes}


def check(case: Case, x: Array, ours: Array, theirs: Array | None) -> None:
    """The conformance suite holds results to the last bit; this shows that the right work was timed."""
    if np.issubdtype(ours.dtype, np.integer):
        exact = np.ravel(with_numpy(case, x))
        is_right = np.array_equal(ours, exact)
    else:
        exact = np.ravel(with_numpy(case, x.astype(np.float64)))
        is_right = is_close(ours, exact, max(2 * float(np.spacing(ours.dtype.type(1))), 1e-9))
    if not is_right:
        sys.exit(f"{case['name']}: warpfold gave {ours}, not {exact}")
    # Long sums in the input's own type drift far.
    if theirs is not None and not is_close(theirs, exact, 0.05):
        sys.exit(f"{case['name']}: ndarray gave {theirs}, not {exact}")


def print_table(cases: list[Case], rounds: list[list[dict[str, Any]]]) -> None:
    print("| case | op | input | axes | ms | GB/s | times NumPy's speed | times ndarray's |")
    print("|---|---|---|---|--:|--:|--:|--:|")
    ratios: dict[str, list[float]] = {"numpy": [], "ndarray": []}
    for case, *tries in zip(cases, *rounds, strict=False):
        times = {key: min(run[key] or 0 for run in tries) for key in ["warpfold", "bytes", *ratios]}
        ours = times["warpfold"]
        shape, axes = (
            "×".join(map(str, case["shape"])),
            ", ".join(map(str, case["axes"])),
        )
        cells = [case["name"], case["op"], f"{case['dtype']} {shape}", axes]
        cells += [f"{1e3 * ours:.3g}", f"{times['bytes'] / ours / 1e9:.1f}"]
        for peer, seen in ratios.items():
            seen += [times[peer] / ours] if times[peer] else []
            cells.append(f"{seen[-1]:.2f}" if times[peer] else "")
        print("|", " | ".join(cells), "|")
    summaries: dict[str, Callable[[list[float]], float]] = {
        "geometric mean": statistics.geometric_mean,
        "worst": min,
    }
    for label, summary in summaries.items():
        cells = [f"**{summary(seen):.2f}**" if seen else "" for seen in ratios.values()]
        print(f"| **{label}** | | | | | |", " | ".join(cells), "|")
    print()


def build() -> str:
    command = "cargo build --release -p warpfold-benches --bin time-cpu --message-format=json"
    lines = subprocess.check_output(command.split(), cwd=HERE, text=True).splitlines()
    return next(str(path) for line in lines if (path := json.loads(line).get("executable")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    defaults = [HERE / "cases.json", HERE / "cpu-cases.json"]
    parser.add_argument("files", nargs="*", type=Path, default=defaults, help="JSON lists of cases")
    parser.add_argument("--binary", help="a time-cpu that is built already")
    parser.add_argument("--match", default="", help="a regular expression for the cases' names")
    parser.add_argument("--seconds", type=float, default=0.1, help="spent on each side of a case")
    parser.add_argument(
        "--rounds",
        type=int,
        default=3,
        help="passes over the cases; the best time counts",
    )
    arguments = parser.parse_args()
    binary, load = arguments.binary or build(), os.getloadavg()[0]
    for file in arguments.files:
        cases = [
            case
            for case in json.loads(file.read_text())
            if re.search(arguments.match, case["name"])
        ]
        if cases:
            cases = [shrunk(case) for case in cases]
            rounds = [
                [measure(case, binary, arguments.seconds, turn == 0) for case in cases]
                for turn in range(arguments.rounds)
            ]
            print_table(cases, rounds)
    print(f"NumPy {np.__version__}, {len(os.sched_getaffinity(0))} cores.", end=" ")
    print(f"Load average {load:.1f} before and {os.getloadavg()[0]:.1f} after.")


if __name__ == "__main__":
    main()
