"""Time medians and quantiles beside PyTorch, and check warpfold's results.

Usage: python3 quantiles.py OUT_FOLDER

Times are the device's, as in compare.py. Bytes are the input's, once, and the result's. The limit
is that of groups.py. The folder gets quantiles.md.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
import warpfold
from groups import read_limit, row, table, timed
from torch import Tensor

ELEMENTS = 1 << 27
LENGTHS = [3, 4, 5, 9, 16, 17, 31, 32, 33, 48, 57, 64, 65, 129, 257, 513, 1025, 2049, 4097, 8193]
LENGTHS += [13313, 16384, 50001, 200_000, 1 << 20, (1 << 24) + 1]


class Case(NamedTuple):
    shape: tuple[int, int]
    axis: int
    q: float
    # PyTorch's `quantile` takes at most 2^24 elements, so its medians stand in.
    theirs: Callable[[Tensor], object]


CASES = {
    "median-rows": Case((32768, 4096), 1, 0.5, lambda x: x.median(1)),
    "median-cols": Case((365, 360000), 0, 0.5, lambda x: x.nanmedian(0)),
    "quantile-flat": Case((1, ELEMENTS), 1, 0.999, lambda x: x.median()),
}


def normal(shape: tuple[int, int], dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=dtype)


def twice_as_many_bf16(case: Case) -> Tensor:
    """More outputs, unless there is only one."""
    rows, columns = case.shape
    shape = (2 * rows, columns) if case.axis == 1 and rows > 1 else (rows, 2 * columns)
    return normal(shape, torch.bfloat16)


DATA: dict[str, Callable[[Case], Tensor]] = {
    "uniform": lambda case: torch.rand(case.shape, device="cuda"),
    "equal": lambda case: torch.ones(case.shape, device="cuda"),
    "sorted": lambda case: normal(case.shape).sort(case.axis).values.contiguous(),
    "bf16": twice_as_many_bf16,
}


def measure(x: Tensor, axis: int, q: float, limit: float) -> tuple[float, float]:
    """warpfold's time, and its share of the limit. The last few outputs are checked by a sort."""
    call = partial(warpfold.nanquantile, x, q, axis)
    result = call()
    ordered = x.movedim(axis, 1)[-max(1, 100_000 // x.shape[axis]) :].sort(1).values
    rank, weight = divmod(q * (x.shape[axis] - 1), 1)
    lower, upper = ordered[:, int(rank)].double(), ordered[:, int(rank) + 1].double()
    torch.testing.assert_close(result[-len(ordered) :], lower.lerp(upper, weight).to(x.dtype))
    (time,) = timed({"warpfold": call}).values()
    return time, (x.nbytes + result.nbytes) / time / limit


def compare(name: str, case: Case, limit: float) -> str:
    x = normal(case.shape)
    time, share = measure(x, case.axis, case.q, limit)
    (theirs,) = timed({"torch": partial(case.theirs, x)}).values()
    others = [measure(make(case), case.axis, case.q, limit)[0] for make in DATA.values()]
    return row(name, f"{time:.0f}", f"{share:.0%}", *(f"{each:.0f}" for each in [theirs, *others]))


def by_length(length: int, limit: float) -> str:
    shapes = {1: (ELEMENTS // length, length), 0: (length, ELEMENTS // length)}
    shares = [measure(normal(shape), axis, 0.5, limit)[1] for axis, shape in shapes.items()]
    return row(str(length), *(f"{share:.0%}" for share in shares))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    limit = read_limit()
    text = f"{torch.cuda.get_device_name()}, with a limit of {limit / 1e6:.2f} TB/s.\n\n"
    heading = ", ".join(["case, warpfold, share of limit, PyTorch", *DATA])
    text += table(heading, [compare(name, case, limit) for name, case in CASES.items()])
    text += "\n\n" + table("length, rows, columns", [by_length(n, limit) for n in LENGTHS])
    (folder / "quantiles.md").write_text(text + "\n")
    print(text)


if __name__ == "__main__":
    main()
