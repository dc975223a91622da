"""Prints the host time of a repeated call on a small CUDA PyTorch tensor, and of its parts."""

import statistics
import time
from collections.abc import Callable

import torch

import warpfold
from warpfold._native import Array, Reduction

# Few enough that the launch queue never fills, which would make the host wait for the GPU.
CALLS = 200
ROUNDS = 25


def report(name: str, call: Callable[[], object]) -> None:
    rounds = []
    for _ in range(ROUNDS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(CALLS):
            call()
        rounds.append((time.perf_counter() - start) / CALLS)
    print(f"{statistics.median(rounds) * 1e6:7.2f} us  {name}")


def main() -> None:
    print(torch.cuda.get_device_name(), "PyTorch", torch.__version__)
    x, to_dlpack = torch.randn(32, 256, device="cuda"), torch.utils.dlpack.to_dlpack
    report("warpfold.sum(x, axis=1)", lambda: warpfold.sum(x, axis=1))
    report("warpfold.sum(x)", lambda: warpfold.sum(x))
    report("warpfold.argmax(x, axis=0)", lambda: warpfold.argmax(x, axis=0))
    report("warpfold.var(x, axis=1)", lambda: warpfold.var(x, axis=1))
    with torch.cuda.stream(torch.cuda.Stream()):
        report("warpfold.sum(x, axis=1), side stream", lambda: warpfold.sum(x, axis=1))
    report("torch.sum(x, dim=1)", lambda: torch.sum(x, dim=1))

    reduction = Reduction("sum", False, 1, False, None, 0, False)
    source, output, stream = Array(to_dlpack(x)), x.new_empty(32), torch.cuda.current_stream()
    capsule = to_dlpack(output)
    report("part: borrow", lambda: Array(to_dlpack(x)))
    report("part: allocate", lambda: x.new_empty([32], dtype=torch.float32))
    report("part: record_stream", lambda: x.record_stream(stream))
    report("part: launch", lambda: reduction.run_into(source, capsule, 0))
    report("unused: Tensor.__dlpack__", lambda: x.__dlpack__(stream=1))
    report("unused: torch.cuda.current_stream", lambda: torch.cuda.current_stream(0))


if __name__ == "__main__":
    main()
