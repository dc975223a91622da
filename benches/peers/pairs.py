"""Time masks, weights and the ops of two inputs beside PyTorch, and check warpfold's results.

Usage: python3 pairs.py OUT_FOLDER

Times are the device's, as in compare.py. Bytes are both inputs as they are stored, and the result.
The limit is that of groups.py. The folder gets pairs.md.
"""

import argparse
import math
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
import warpfold
from contenders import Call
from groups import read_limit, row, table, timed
from torch import Tensor

Formula = Callable[[Tensor, Tensor], Tensor]
F32, BF16, BOOL = torch.float32, torch.bfloat16, torch.bool


class Case(NamedTuple):
    dtype: torch.dtype
    shape: tuple[int, ...]
    second_dtype: torch.dtype
    second_shape: tuple[int, ...]
    ours: Formula
    theirs: Formula


def alike(dtype: torch.dtype, shape: tuple[int, ...], ours: Formula, theirs: Formula) -> Case:
    return Case(dtype, shape, dtype, shape, ours, theirs)


def masked_sum(axis: int) -> Case:
    def ours(x: Tensor, mask: Tensor) -> Tensor:
        return warpfold.sum(x, axis, where=mask)

    shape = (32768, 4096)
    return Case(F32, shape, BOOL, shape, ours, lambda x, mask: x.where(mask, 0).sum(axis))


CASES = {
    "masked-pool": Case(
        BF16, (512, 512, 1024), BOOL, (512, 512, 1),
        lambda x, mask: warpfold.mean(x, 1, where=mask),
        lambda x, mask: (x * mask).sum(1) / mask.sum(1),
    ),
    "area-mean": Case(
        F32, (512, 360, 720), F32, (1, 360, 1),
        lambda x, w: warpfold.mean(x, (1, 2), weights=w),
        lambda x, w: (x * w).sum((1, 2)) / (w.sum() * 720),
    ),
    "dot-rows": alike(F32, (87000, 768), partial(warpfold.dot, axis=1), torch.linalg.vecdot),
    "dot-cols": alike(
        BF16, (32768, 4096), partial(warpfold.dot, axis=0), lambda x, y: (x * y).sum(0)
    ),
    "maxdiff-flat": alike(
        BF16, (32768, 4096),
        partial(warpfold.distance, axis=None, ord=math.inf),
        lambda x, y: (x - y).abs().max(),
    ),
    "cosine-query": Case(
        BF16, (350000, 768), BF16, (1, 768),
        partial(warpfold.cosine, axis=1),
        torch.nn.functional.cosine_similarity,
    ),
}  # fmt: skip
FULL_MASKS = {"masked-rows": masked_sum(1), "masked-cols": masked_sum(0)}


def weighted_var(x: Tensor, w: Tensor) -> Tensor:
    mean = (x * w).sum(1, keepdim=True) / w.sum()
    return ((x - mean) ** 2 * w).sum(1) / w.sum()


def row_dots(x: Tensor, y: Tensor) -> Tensor:
    return (x * y).sum(1)


GENERAL_KERNEL = {
    "dot-rows-f64": alike(torch.float64, (43500, 768), partial(warpfold.dot, axis=1), row_dots),
    "dot-rows-mixed": Case(
        F32, (87000, 768), BF16, (87000, 768), partial(warpfold.dot, axis=1), row_dots
    ),
    "dot-rows-odd": alike(F32, (87000, 767), partial(warpfold.dot, axis=1), row_dots),
    "weighted-var": Case(
        F32, (32768, 4096), F32, (4096,), lambda x, w: warpfold.var(x, 1, weights=w), weighted_var
    ),
    "weighted-logsumexp": Case(
        F32, (32768, 4096), F32, (4096,),
        lambda x, w: warpfold.logsumexp(x, 1, weights=w),
        lambda x, w: (x + w.log()).logsumexp(1),
    ),
}  # fmt: skip


def measure(name: str, case: Case, limit: float) -> tuple[float, str]:
    """The share of the limit that warpfold reaches, and a row of the table."""
    x = torch.randn(case.shape, device="cuda", dtype=case.dtype)
    second = torch.rand(case.second_shape, device="cuda")
    second = second > 0.3 if case.second_dtype == BOOL else second.to(case.second_dtype)
    torch._dynamo.reset()
    formulas = [case.ours, case.theirs, torch.compile(case.theirs, dynamic=False)]
    calls: dict[str, Call] = {
        str(index): partial(formula, x, second) for index, formula in enumerate(formulas)
    }
    result = case.ours(x, second)
    wide = case.theirs(x.double(), second if case.second_dtype == BOOL else second.double())
    torch.testing.assert_close(result, wide.to(result.dtype))
    ours, *theirs = timed(calls).values()
    share = (x.nbytes + second.nbytes + result.nbytes) / ours / limit
    return share, row(name, f"{ours:.0f}", f"{share:.0%}", *(f"{each:.0f}" for each in theirs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    limit = read_limit()
    cases = CASES | FULL_MASKS | GENERAL_KERNEL
    measured = [measure(name, case, limit) for name, case in cases.items()]
    mean = statistics.geometric_mean(share for share, _ in measured[: len(CASES)])
    heading = "case, warpfold, share of limit, PyTorch, torch.compile"
    text = f"{torch.cuda.get_device_name()}, with a limit of {limit / 1e6:.2f} TB/s. "
    text += f"Geometric mean of the first {len(CASES)}: {mean:.0%}.\n\n"
    text += table(heading, [line for _, line in measured])
    (folder / "pairs.md").write_text(text + "\n")
    print(text)


if __name__ == "__main__":
    main()
