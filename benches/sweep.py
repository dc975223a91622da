"""Look for cliffs: time thousands of dense shapes on a GPU, and plot each one's share of the limit.

Usage: python3 sweep.py TIME_CASES_BINARY OUT_FOLDER [--every N] [--seed N] [--candidates]

Every input is 256 MiB or a little more. Bytes are input plus output, and the limit is the best
read rate in the run. The folder gets sweep.jsonl, sweep.md and sweep.png. With
--candidates it gets only candidates.jsonl: several boxes for each view, for fit-weights.
"""

import argparse
import json
import math
import random
import statistics
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Case = dict[str, Any]

INPUT_BYTES = 256 << 20
SIZES = {"f16": 2, "bf16": 2, "f32": 4, "f64": 8, "u8": 1, "i8": 1, "f8e4m3": 1, "f8e5m2": 1}
SIZES |= {"bool": 1, "i16": 2, "u16": 2, "i32": 4, "u32": 4, "i64": 8, "u64": 8}
FLOATS = ["f16", "bf16", "f32", "f64"]
BYTE_OPS = ["sum", "mean", "min", "max", "argmin", "argmax"]
OPS = [*BYTE_OPS, "absmax", "prod", "l1", "l2", "sumsq", "logsum", "logsumexp", "var", "std"]
FUSED_OPS = ["meanvar", "stats"]
OPS += ["any", "all", "count-nonzero", "minmax", *FUSED_OPS]
PRIMES = [
    11,
    13,
    23,
    49,
    97,
    197,
    389,
    769,
    1543,
    3079,
    6151,
    12289,
    50257,
    196613,
    786433,
]
LENGTHS = sorted({2**bits + step for bits in range(21) for step in (-1, 0, 1)} - {0} | {*PRIMES})
FEW_LENGTHS = [2, 3, 8, 17, 32, 100, 256, 1000, 4097, 65536]
# How many cheaper candidates the planner passes over, to reach each that is timed.
CANDIDATE_RANKS = [0, 1, 2, 3, 5, 8, 13, 21]
RANDOM_VIEWS = 100
RANDOM_FAMILIES = ("random", "random, permuted")


def views(count: int) -> Iterator[Case]:
    """Views of about `count` elements. `length` is what the chart has on its horizontal axis."""
    for length in LENGTHS:
        rest = math.ceil(count / length)
        yield {"family": "rows", "length": length, "shape": [rest, length], "axes": [1]}
        yield {
            "family": "columns",
            "length": length,
            "shape": [rest, length],
            "axes": [0],
        }
    for length in FEW_LENGTHS:
        for inner in (2, 3, 16, 49, 256, 1000):
            shape = [math.ceil(count / length / inner), length, inner]
            yield {
                "family": "middle axis",
                "length": length,
                "shape": shape,
                "axes": [1],
            }
            if inner in (3, 16, 49, 1000):
                yield {
                    "family": "outer axes",
                    "length": length,
                    "shape": shape,
                    "axes": [0, 2],
                }
        rest = math.ceil(count / length)
        for axes in ([0], [1]):
            shape = [rest, length]
            yield {
                "family": "offset",
                "length": length,
                "shape": shape,
                "axes": axes,
                "offset": 1,
            }
        # Fortran order: the result and the order of ties then run against memory.
        shape = [length, 60, math.ceil(rest / 60)]
        for axes in ([0], [1], [0, 1, 2]):
            view = {"shape": shape, "strides": [1, length, length * 60], "axes": axes}
            yield {"family": "transposed", "length": length, **view}
        # A square result that is the transpose of memory, with the reduced axis in each place.
        side = math.isqrt(rest) + 1
        for strides in ([length, length * side, 1], [1, length * side, side], [1, side, side**2]):
            view = {"shape": [side, side, length], "strides": strides, "axes": [2]}
            yield {"family": "transposed", "length": length, **view}


def random_view(count: int, rng: random.Random) -> Case:
    """A dense view of at least `count` elements, to find what the listed views did not think of."""
    shape: list[int] = []
    for _ in range(rng.randint(1, 4)):
        room = math.log2(count / math.prod(shape)) - 1
        if room < 1:
            break
        bits = rng.uniform(1, min(rng.choice([4, 10, 20]), room))
        shape.append(2 ** round(bits) if rng.random() < 0.3 else round(2**bits))
    shape.append(math.ceil(count / math.prod(shape)))
    rng.shuffle(shape)
    every_axis = range(len(shape))
    axes = sorted(rng.sample(every_axis, rng.randint(1, len(shape) - 1)))
    length = math.prod(shape[axis] for axis in axes)
    view, offset = {"length": length, "shape": shape, "axes": axes}, rng.choice([0, 0, 0, 1, 3])
    if rng.random() < 0.5:
        return {"family": RANDOM_FAMILIES[0], "offset": offset, **view}
    order = rng.sample(every_axis, len(shape))
    strides = [
        math.prod(shape[inner] for inner in order[: order.index(axis)]) for axis in every_axis
    ]
    for axis in every_axis:
        if rng.random() < 0.1:
            offset += (shape[axis] - 1) * strides[axis]
            strides[axis] *= -1
    return {"family": RANDOM_FAMILIES[1], "strides": strides, "offset": offset, **view}


def is_short(view: Case) -> bool:
    return bool(math.prod(view["shape"][axis] for axis in view["axes"]) < 8)


def floor(case: Case) -> float:
    """The share of the limit that a case should reach."""
    op, dtype = case["op"], case["dtype"]
    if op == "logsumexp" and not dtype.startswith(("f", "bf")):
        return 0.0
    is_tuned = dtype in FLOATS or (dtype in ("u8", "i8") and op in BYTE_OPS)
    return 0.5 if is_tuned and not is_short(case) else 0.25


def group(case: Case) -> str:
    """Its row of the table: ops that are bound by arithmetic would hide what the shapes do."""
    if not floor(case):
        return "integer logsumexp"
    return str(case["op"] if case["op"] in FUSED_OPS else case["family"])


def cases(every: int, seed: int) -> list[Case]:
    found = []
    for turn, (dtype, op) in enumerate((dtype, op) for dtype in SIZES for op in OPS):
        count, rng = INPUT_BYTES // SIZES[dtype], random.Random(f"{seed} {turn}")
        drawn = (random_view(count, rng) for _ in range(RANDOM_VIEWS))
        for index, view in enumerate([*views(count), *drawn]):
            # The nine statistics of so few elements would be gigabytes of result.
            if op == "stats" and is_short(view):
                continue
            # Each op and type starts at another view, so that a thinned sweep still meets them all.
            if (index // 2 + turn) % every == 0:
                found.append({"op": op, "dtype": dtype, **view})
    for dtype in FLOATS:
        flat = {"shape": [4 * INPUT_BYTES // SIZES[dtype]], "axes": [0], "length": 1}
        found.append({"op": "max", "dtype": dtype, "family": "columns", **flat})
    return found


def measure(binary: str, wanted: list[Case]) -> list[Case]:
    named = [{**case, "name": str(index)} for index, case in enumerate(wanted)]
    output = subprocess.run(
        [binary], input=json.dumps(named), stdout=subprocess.PIPE, text=True, check=True
    )
    rows = [json.loads(line) for line in output.stdout.splitlines()]
    return [{**row, **wanted[int(row["name"])]} for row in rows]


def candidates(binary: str, wanted: list[Case]) -> list[Case]:
    """Times several boxes for each view that the planner reads in boxes."""
    boxed = [
        {**wanted[int(row["name"])], "view": view}
        for view, row in enumerate(measure(binary, wanted))
        if row["entry"].endswith(("_short", "_columns"))
    ]
    return measure(
        binary,
        [{**case, "force": {"passed_over": rank}} for case in boxed for rank in CANDIDATE_RANKS],
    )


def write_lines(rows: list[Case], path: Path) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def summarise(rows: list[Case], limit: float) -> str:
    lines = [
        f"{rows[0]['card']}: {len(rows)} cases, against {limit / 1e3:.0f} GB/s.\n",
        "| views or op | floor | cases | median | worst | under the floor |",
        "|---|---:|---:|---:|---:|---:|",
    ]
    groups = defaultdict(list)
    for row in rows:
        groups[group(row), floor(row)].append(row["share"])
    for (family, least), shares in sorted(
        groups.items(), key=lambda item: (-item[0][1], item[0][0])
    ):
        lines.append(
            f"| {family} | {least:.0%} | {len(shares)} | {statistics.median(shares):.0%} "
            f"| {min(shares):.0%} | {sum(share < least for share in shares)} |"
        )
    return "\n".join(lines) + "\n"


def plot(rows: list[Case], path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(2, 4, figsize=(15, 7), sharey=True, layout="constrained")
    families = [*dict.fromkeys(view["family"] for view in views(1 << 30)), *RANDOM_FAMILIES]
    for panel, family in zip(panels.flat, families, strict=True):
        for least, colour in ((0.25, "darkgray"), (0.5, "tab:blue")):
            shown = [row for row in rows if group(row) == family and floor(row) == least]
            lengths, shares = (
                [row["length"] for row in shown],
                [100 * row["share"] for row in shown],
            )
            panel.scatter(lengths, shares, s=4, color=colour, label=f"floor of {least:.0%}")
            panel.axhline(100 * least, color=colour, linewidth=0.8)
        panel.set(
            title=family,
            xscale="log",
            xlabel="elements reduced" if family in RANDOM_FAMILIES else "length that varies",
            ylim=(0, 105),
        )
    panels.flat[0].legend(loc="lower right")
    figure.supylabel("share of the memory limit, %")
    figure.suptitle(f"warpfold on {rows[0]['card']}: each dot is one op, type and shape")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--every", type=int, default=1, help="time only one case in so many")
    parser.add_argument("--seed", type=int, default=0, help="for the random views")
    parser.add_argument("--candidates", action="store_true", help="time boxes, for fit-weights")
    arguments = parser.parse_args()

    wanted = cases(arguments.every, arguments.seed)
    arguments.folder.mkdir(parents=True, exist_ok=True)
    if arguments.candidates:
        write_lines(candidates(arguments.binary, wanted), arguments.folder / "candidates.jsonl")
        return
    rows = measure(arguments.binary, wanted)
    limit = max(row["read"] / row["us"] for row in rows)
    for row in rows:
        row["share"] = (row["read"] + row["written"]) / row["us"] / limit
    write_lines(rows, arguments.folder / "sweep.jsonl")
    (arguments.folder / "sweep.md").write_text(summary := summarise(rows, limit))
    print(summary)
    plot(rows, arguments.folder / "sweep.png")


if __name__ == "__main__":
    main()
