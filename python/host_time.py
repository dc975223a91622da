"""Prints the time of small calls beside PyTorch's and NumPy's, in microseconds.

Run it as `python -m python.host_time`: as a script it would import the unbuilt package beside it.
"""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

import warpfold

Call = Callable[[Any], object]

# Few enough that the launch queue never fills.
CALLS_IN_A_ROUND = 100


def compare(
    name: str, ours: Call, theirs: Call, inputs: Sequence[Any], wait: Callable[[], None]
) -> None:
    """Times a call on each input, in rounds that end with `wait`. The two sides take turns."""
    rounds: tuple[list[float], list[float]] = [], []
    for first in range(0, len(inputs), CALLS_IN_A_ROUND):
        some = inputs[first : first + CALLS_IN_A_ROUND]
        for call, times in zip((ours, theirs), rounds, strict=True):
            start = time.perf_counter()
            for x in some:
                call(x)
            wait()
            times.append((time.perf_counter() - start) / len(some) * 1e6)
    medians = [statistics.median(times) for times in rounds]
    print(f"{medians[0]:8.2f} {medians[1]:8.2f}  {name}")


def on_gpu() -> None:
    def row(name: str, ours: Call, theirs: Call, inputs: Sequence[Any]) -> None:
        compare(name, ours, theirs, inputs, torch.cuda.synchronize)

    print(f"warpfold  PyTorch  {torch.__version__}, {torch.cuda.get_device_name()}")
    same = [torch.randn(32, 256, device="cuda")] * 5000
    row("sum(x, 1)", lambda x: warpfold.sum(x, 1), lambda x: x.sum(1), same)
    row("sum(x)", warpfold.sum, torch.sum, same)
    row("argmax(x, 0)", lambda x: warpfold.argmax(x, 0), lambda x: x.argmax(0), same)
    with torch.cuda.stream(torch.cuda.Stream()):
        row("sum(x, 1), side stream", lambda x: warpfold.sum(x, 1), lambda x: x.sum(1), same)
    big = torch.randn(4096, 4096, device="cuda")
    row(
        "sum(big[:n, :1000], 0), each n once",
        lambda n: warpfold.sum(big[:n, :1000], 0),
        lambda n: big[:n, :1000].sum(0),
        range(1, 3001),
    )


def on_cpu() -> None:
    def row(name: str, x: np.ndarray[Any, Any], axis: int | None = None) -> None:
        ours, theirs = getattr(warpfold, name), getattr(np, name)
        label = f"{name} of {x.shape} {x.dtype}, axis {axis}"
        compare(
            label, lambda x: ours(x, axis), lambda x: theirs(x, axis), [x] * 20000, lambda: None
        )

    print(f"warpfold    NumPy  {np.__version__}")
    x = np.random.default_rng(0).standard_normal(10, np.float32)
    for name in ("sum", "max", "argmax", "mean", "var"):
        row(name, x)
    row("sum", x.reshape(2, 5), 1)
    row("any", x > 0)
    row("sum", x > 0)


def on_cpu_tensors() -> None:
    def row(name: str, ours: Call, theirs: Call, x: Any) -> None:
        compare(name, ours, theirs, [x] * 3000, lambda: None)

    print(f"warpfold  PyTorch  {torch.__version__}, 10 elements on the CPU")
    row("sum", warpfold.sum, torch.sum, torch.randn(10))
    x = torch.randn(10, requires_grad=True)
    row("sum, recorded by autograd", warpfold.sum, torch.sum, x)
    row(
        "logsumexp and its backward pass",
        lambda x: warpfold.logsumexp(x, 0).backward(),
        lambda x: torch.logsumexp(x, 0).backward(),
        x,
    )


if __name__ == "__main__":
    if torch.cuda.is_available():
        on_gpu()
    on_cpu()
    on_cpu_tensors()
