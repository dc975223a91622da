"""Times the forward plus backward pass of logsumexp over bf16 logits, beside PyTorch's own.

A time is the wall time of one step, as the median of rounds in which the contenders take turns. An
error is the greatest in the gradient of the first rows, against f64, over that gradient's greatest
value. On a GPU, the exit status is 1 if warpfold's eager step takes longer than PyTorch's.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable

import torch
import warpfold
from torch import Tensor

ROUNDS = 9
STEPS_IN_A_ROUND = 20
CHECKED_ROWS = 64

Forward = Callable[[Tensor], Tensor]


def ours(logits: Tensor) -> Tensor:
    return warpfold.logsumexp(logits, dim=-1)


def theirs(logits: Tensor) -> Tensor:
    return torch.logsumexp(logits, dim=-1)


def step(forward: Forward, logits: Tensor, upstream: Tensor) -> Tensor:
    return torch.autograd.grad(forward(logits), logits, upstream)[0]


def round_micros(forward: Forward, logits: Tensor, upstream: Tensor) -> float:
    wait = torch.cuda.synchronize if logits.is_cuda else lambda: None
    wait()
    start = time.perf_counter()
    for _ in range(STEPS_IN_A_ROUND):
        step(forward, logits, upstream)
    wait()
    return (time.perf_counter() - start) / STEPS_IN_A_ROUND * 1e6


def error(forward: Forward, logits: Tensor, upstream: Tensor) -> float:
    rows = slice(CHECKED_ROWS)
    wanted = logits.detach()[rows].double().softmax(-1) * upstream[rows, None]
    difference = step(forward, logits, upstream)[rows] - wanted
    return float(difference.abs().max() / wanted.abs().max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--rows", type=int, default=4096)
    parser.add_argument("--columns", type=int, default=50257)
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU: pass --device cpu, and fewer --rows")

    torch.manual_seed(0)
    like = {"device": options.device, "dtype": torch.bfloat16}
    logits = (torch.randn(options.rows, options.columns, **like) * 4).requires_grad_()
    upstream = torch.randn(options.rows, **like)
    contenders: dict[str, Forward] = {
        "warpfold, eager": ours,
        "PyTorch, eager": theirs,
        "warpfold, compiled": torch.compile(ours, fullgraph=True),
        "PyTorch, compiled": torch.compile(theirs, fullgraph=True),
    }
    # This also compiles, and warms up.
    errors = {name: error(forward, logits, upstream) for name, forward in contenders.items()}
    rounds = [
        {name: round_micros(forward, logits, upstream) for name, forward in contenders.items()}
        for _ in range(ROUNDS)
    ]
    micros = {name: statistics.median(each[name] for each in rounds) for name in contenders}

    device = torch.cuda.get_device_name() if logits.is_cuda else "the CPU"
    print(f"{options.rows}x{options.columns} on {device}, PyTorch {torch.__version__}")
    print(f"{'':20} {'microseconds':>12} {'error':>8}")
    for name in contenders:
        print(f"{name:20} {micros[name]:12.0f} {errors[name]:8.1e}")
    if logits.is_cuda and micros["warpfold, eager"] > micros["PyTorch, eager"]:
        sys.exit("warpfold's eager step is the slower")


if __name__ == "__main__":
    main()
