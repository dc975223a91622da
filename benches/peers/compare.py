"""Time warpfold, PyTorch, torch.compile, CuPy, JAX and CUB on a file of cases, and check them all.

Usage: python3 compare.py CASES.json OUT_FOLDER

A time is the sum of the device's kernel and memset durations for one call (CUPTI), as the median of
three batches, so neither Python nor the gaps between launches count against anyone. The folder gets
peers.json, peers.md and peers.png. CUB is built there with nvcc, unless cub.so is there already.
"""

import argparse
import json
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import contenders
import cupy
import report
import torch
from contenders import Call, Case
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

BATCHES = 3
CALLS = 10
# A call slower than this is timed alone: it needs no averaging, and has lost anyway.
SLOW_SECONDS = 0.005
# A result this far from the reference, relative to the largest output, is wrong and not inexact.
WRONG = 0.05


def fill_compiler_caches(case: Case) -> None:
    x = contenders.random_input(case)
    for prepare in (contenders.with_compile, contenders.with_cupy):
        with suppress(Exception):  # `measure` reports it
            prepare(case, x)()
    del x
    torch.cuda.empty_cache()
    cupy.get_default_memory_pool().free_all_blocks()


def device_micros(calls: dict[str, tuple[Call, int]]) -> dict[str, float]:
    """Times each call, made so many times a batch, in one trace that a marker kernel divides."""
    batches = [name for name in calls for _ in range(BATCHES)]
    with profile(activities=[ProfilerActivity.CUDA]) as trace:
        for name in batches:
            call, count = calls[name]
            torch.cuda._sleep(1)
            torch.cuda.synchronize()
            for _ in range(count):
                call()
                torch.cuda.synchronize()
    events = [event for event in trace.events() if event.device_type == DeviceType.CUDA]
    totals: list[float] = []
    for event in sorted(events, key=lambda event: event.time_range.start):
        if "spin_kernel" in event.name:
            totals.append(0.0)
        elif totals:
            totals[-1] += event.time_range.elapsed_us()
    timed = list(zip(batches, totals, strict=True))
    return {
        name: statistics.median(total for batch, total in timed if batch == name) / count
        for name, (_, count) in calls.items()
    }


def errors(got: torch.Tensor, want: torch.Tensor) -> tuple[float, float]:
    """The largest error: in ulps of the result's type, and relative to the largest output."""
    error = (got.double().reshape(want.shape) - want).abs().nan_to_num(torch.inf)
    relative = (error.max() / want.abs().max().clamp(min=1e-300)).item()
    if not got.is_floating_point():
        return error.max().item(), float(error.max().item() > 0)
    info = torch.finfo(got.dtype)
    ulp = torch.exp2(torch.floor(torch.log2(want.abs().clamp(min=info.tiny)))) * info.eps
    return (error / ulp).max().item(), relative


def measure(case: Case, cub: Path) -> dict[str, Any]:
    x = contenders.random_input(case)
    want = contenders.torch_op(case)(x.double()).double()
    torch.cuda.synchronize()
    libraries: dict[str, Callable[[Case, torch.Tensor], Call]] = {
        "warpfold": contenders.with_warpfold,
        "torch": contenders.with_torch,
        "compile": contenders.with_compile,
        "jax": contenders.with_jax,
        "cupy": contenders.with_cupy,
        "cub": partial(contenders.with_cub, cub),
    }
    row: dict[str, Any] = {
        "name": case["name"],
        "read": x.nbytes,
        "ulp": {},
        "wrong": [],
        "failed": {},
    }
    calls = {}
    for name, prepare in libraries.items():
        try:
            call = prepare(case, x)
            got = torch.from_dlpack(call())
            row["ulp"][name], relative = errors(got, want)
            if relative > WRONG:
                row["wrong"].append(name)
            row.setdefault("written", got.nbytes)
            torch.cuda.synchronize()
            start = time.perf_counter()
            call()
            torch.cuda.synchronize()
            calls[name] = (
                call,
                1 if time.perf_counter() - start > SLOW_SECONDS else CALLS,
            )
        except Exception as error:  # a peer that lacks a type is a result, not a stop
            if name == "warpfold":
                raise
            row["failed"][name] = repr(error)[:120]
    row["us"] = device_micros(calls)
    # The float64 reference is not exact itself, so it cannot judge a float64 result to the ulp.
    if case["dtype"] != "f64" and row["ulp"]["warpfold"] > 2 and "warpfold" not in row["wrong"]:
        row["wrong"].append("warpfold")
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    cases, folder = json.loads(arguments.cases.read_text()), arguments.folder
    folder.mkdir(parents=True, exist_ok=True)

    cub = contenders.build_cub(folder)
    with multiprocessing.get_context("spawn").Pool(8) as pool:
        pool.map(fill_compiler_caches, cases, chunksize=1)

    results: dict[str, Any] = {"card": torch.cuda.get_device_name(), "rows": []}
    for case in cases:
        results["rows"].append(row := measure(case, cub))
        times = (f"{name} {micros:.1f}" for name, micros in row["us"].items())
        print(
            f"{row['name']:18}",
            *times,
            *(f"WRONG:{name}" for name in row["wrong"]),
            flush=True,
        )
        (folder / "peers.json").write_text(json.dumps(results, indent=1))
    report.write(results, folder)
    if any("warpfold" in row["wrong"] for row in results["rows"]):
        sys.exit("warpfold gave a wrong result")


if __name__ == "__main__":
    main()
