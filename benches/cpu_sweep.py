"""Looks for cliffs: times the CPU device beside NumPy over many ops, types, views and values.

Prints a Markdown table, and then the slowest cases. Needs cargo, NumPy and ml_dtypes.
"""

import argparse
import math
import random
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator

from cpu import Case, build, measure

FLOOR = 0.7
# A case under the floor is timed again, on both sides, in case the machine was busy.
TRIES = 2
TYPES = ["bool", "u8", "i16", "i32", "i64", "f16", "f32", "f64"]
OPS = ["sum", "mean", "prod", "max", "min", "argmax", "any", "all", "count-nonzero", "var"]
FLOAT_OPS = ["l2", "logsumexp"]
LENGTHS = [2, 3, 8, 17, 33, 65, 100, 257, 1000, 4097]


def view(family: str, shape: list[int], axes: list[int], strides: list[int] | None = None) -> Case:
    dense = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return {"family": family, "shape": shape, "axes": axes, "strides": strides or dense}


def views(count: int, rng: random.Random) -> Iterator[Case]:
    """Views of about `count` elements."""
    yield view("flat", [count], [0])
    for length in LENGTHS:
        rest = count // length
        yield view("rows", [rest, length], [1])
        yield view("columns", [rest, length], [0])
        yield view("stacks", [length, rest], [0])
    for length in rng.sample(LENGTHS, 2):
        rest = count // length
        for axis in (0, 1):
            yield view("broadcast", [rest, length], [axis], rng.choice([[0, 1], [1, 0]]))
            yield view("sliced", [rest, length], [axis], [2 * length, rng.choice([1, 2])])
    for _ in range(6):
        shape = [round(2 ** rng.uniform(1, 7)) for _ in range(2)]
        shape.insert(rng.randrange(3), count // math.prod(shape))
        order = rng.sample(range(3), 3)
        strides = [math.prod(shape[i] for i in order[: order.index(axis)]) for axis in range(3)]
        yield view(
            "random, permuted", shape, sorted(rng.sample(range(3), rng.randint(1, 2))), strides
        )


def cases(count: int, seed: int) -> Iterator[Case]:
    for dtype in TYPES:
        for op in OPS + (FLOAT_OPS if dtype.startswith("f") else []):
            # NumPy stops at the first element that settles a row of bools, so none does here.
            values = {"any": "zeros", "all": "ones", "prod": "ones"}.get(op)
            if dtype == "bool":
                values = {"max": "zeros", "argmax": "zeros", "min": "ones"}.get(op, values)
            for each in views(count, random.Random(f"{seed} {dtype} {op}")):
                if op != "argmax" or len(each["axes"]) == 1:
                    yield {"op": op, "dtype": dtype, "values": values, **each}
    for length in LENGTHS[2:]:
        for scale in (10, 30, 100):
            rows = view("peaked softmax", [count // length, length], [1])
            yield {"op": "sum", "dtype": "f32", "softmax_scale": scale, **rows}


def name(case: Case) -> str:
    return "{op} {dtype} {family} {shape} axes {axes} strides {strides}".format(**case)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", help="a time-cpu that is built already")
    parser.add_argument("--elements", type=int, default=1 << 22, help="in each input")
    parser.add_argument("--match", default="", help="a regular expression for the cases' names")
    parser.add_argument("--every", type=int, default=1, help="time only one case in so many")
    parser.add_argument("--seed", type=int, default=0, help="for the random views and the sample")
    parser.add_argument("--seconds", type=float, default=0.01, help="spent on each side of a case")
    arguments = parser.parse_args()

    binary = arguments.binary or build()
    named = [{**case, "name": name(case)} for case in cases(arguments.elements, arguments.seed)]
    wanted = [case for case in named if re.search(arguments.match, case["name"])]
    families: dict[str, list[float]] = defaultdict(list)
    slow = []
    for case in random.Random(arguments.seed).sample(wanted, len(wanted) // arguments.every):
        ours = theirs = math.inf
        for _ in range(TRIES):
            times = measure(case, binary, arguments.seconds, checks=False)
            ours, theirs = min(ours, times["warpfold"]), min(theirs, times["numpy"])
            if (ratio := theirs / ours) >= FLOOR:
                break
        families[case["family"]].append(ratio)
        if ratio < FLOOR:
            slow.append(f"{ratio:.2f}  {1e3 * ours:6.3f} ms  {case['name']}")

    print(f"| views | cases | median | worst | under {FLOOR} |\n|---|--:|--:|--:|--:|")
    everything = [ratio for ratios in families.values() for ratio in ratios]
    for family, ratios in [*sorted(families.items()), ("**all**", everything)]:
        under = sum(ratio < FLOOR for ratio in ratios)
        median = statistics.median(ratios)
        print(f"| {family} | {len(ratios)} | {median:.1f} | {min(ratios):.2f} | {under} |")
    print("", *sorted(slow), sep="\n")


if __name__ == "__main__":
    main()
