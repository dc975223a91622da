"""Time segments, groups and lists beside PyTorch, JAX and CUB, and check warpfold's sums.

Usage: python3 groups.py OUT_FOLDER

Times are the device's, as in compare.py. Bytes are values, ids or offsets, and results, and the limit
is the rate of PyTorch's or JAX's sum of 1 GiB, whichever is higher. The folder gets groups.md.
"""

import argparse
import ctypes
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import contenders
import jax
import jax.numpy as jnp
import torch
import warpfold
from compare import device_micros
from contenders import Call, CubCall
from torch import Tensor

VARIANTS = [("mean", torch.float32), ("max", torch.float32), ("argmax", torch.float32)]
VARIANTS += [("sum", torch.bfloat16), ("var", torch.float32)]
LAYER_OF_GPT2 = [768, 768, 768 * 2304, 2304, 768 * 768, 768, 768, 768, 768 * 3072, 3072]
LAYER_OF_GPT2 += [3072 * 768, 768]
LAYER_OF_1B = [2048 * rows for rows in (2048, 512, 512, 2048, 8192, 8192, 8192, 1, 1)]
LISTS = {
    "many-gpt2": ([50257 * 768, 1024 * 768, *12 * LAYER_OF_GPT2], torch.float32),
    "many-1b-bf16": ([128256 * 2048, *16 * LAYER_OF_1B], torch.bfloat16),
    "many-lora": (448 * [16 * 4096], torch.float32),
}


class Case(NamedTuple):
    name: str
    width: int
    groups: int
    ids: Tensor
    # None for groups by ids.
    offsets: Tensor | None


def whole_numbers(low: int, high: int, count: int) -> Tensor:
    return torch.randint(low, high, (count,), device="cuda", dtype=torch.int32)


def pareto(count: int, most: float) -> Tensor:
    return (torch.rand(count, device="cuda") ** (-1 / 1.1)).clamp(max=most).long()


def cases() -> Iterator[Case]:
    for name, lengths, width in [
        ("ragged-short", whole_numbers(0, 20, 12_000_000), 1),
        ("ragged-skewed", pareto(14_000_000, 2e7), 1),
        ("ragged-long", whole_numbers(1, 200_000, 1300), 1),
        ("ragged-graph-64", pareto(280_000, 2e5), 64),
        ("ragged-tokens-1024", whole_numbers(1, 1024, 256), 1024),
    ]:
        ids = torch.arange(len(lengths), device="cuda", dtype=torch.int32)
        offsets = torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
        yield Case(name, width, len(lengths), ids.repeat_interleave(lengths), offsets)
    for name, rows, groups, width in [
        ("groups-12", 1 << 26, 12, 1),
        ("groups-1000", 1 << 26, 1000, 1),
        ("groups-1m", 1 << 26, 1 << 20, 1),
        ("groups-graph-64", 1 << 21, 200_000, 64),
        ("groups-months", 2048, 12, 64800),
    ]:
        yield Case(name, width, groups, whole_numbers(0, groups, rows), None)


def skewed_ids(case: Case) -> dict[str, Tensor]:
    draw = torch.rand(len(case.ids), device="cuda")
    ranks = ((case.groups + 1) ** draw - 1).long().clamp(max=case.groups - 1)
    return {
        "sorted": case.ids.sort().values,
        "Zipf": torch.randperm(case.groups, device="cuda", dtype=torch.int32)[ranks],
        "dominant": case.ids.where(draw < 0.1, case.groups // 2),
    }


def with_warpfold(op: str, x: Tensor, case: Case) -> Call:
    if case.offsets is None:
        return partial(getattr(warpfold, op), x, 0, by=case.ids, groups=case.groups)
    return partial(getattr(warpfold, op), x, 0, offsets=case.offsets)


def with_cub(library: Path, x: Tensor, offsets: Tensor) -> Call:
    result = x.new_empty(len(offsets) - 1)
    call = CubCall(x.data_ptr(), result.data_ptr(), None, 0, len(result), 0)
    function = ctypes.CDLL(str(library.resolve())).cub_segments
    run = partial(function, ctypes.c_void_p(offsets.data_ptr()), ctypes.byref(call))
    run()
    scratch = torch.empty(call.scratch_bytes, dtype=torch.uint8, device="cuda")
    call.scratch = scratch.data_ptr()
    return lambda: (run(), result, scratch)


def peers(x: Tensor, case: Case, cub: Path) -> dict[str, Call]:
    zeros = partial(x.new_zeros, case.groups, *x.shape[1:])
    options = {"num_segments": case.groups, "indices_are_sorted": case.offsets is not None}
    jitted = jax.jit(partial(jax.ops.segment_sum, **options))
    arrays = jnp.from_dlpack(x), jnp.from_dlpack(case.ids)
    calls: dict[str, Call] = {
        "index_add_": lambda: zeros().index_add_(0, case.ids, x),
        "JAX": lambda: jax.block_until_ready(jitted(*arrays)),
    }
    if case.offsets is not None:
        segments = partial(torch.segment_reduce, offsets=case.offsets, unsafe=True)
        calls["segment_reduce"] = partial(segments, x, "sum")
        if case.width == 1:
            calls["CUB"] = with_cub(cub, x, case.offsets)
    return calls


def timed(calls: dict[str, Call]) -> dict[str, float]:
    for call in calls.values():
        call()
    return device_micros({name: (call, 2) for name, call in calls.items()})


def measure(case: Case, cub: Path, limit: float) -> tuple[float, list[str]]:
    """The share of the limit that a sum reaches, and a row of each table."""
    x = torch.randn(len(case.ids), case.width, device="cuda").squeeze(1)
    calls = {"sum": with_warpfold("sum", x, case)}
    wide = x.new_zeros(case.groups, *x.shape[1:], dtype=torch.float64)
    torch.testing.assert_close(calls["sum"](), wide.index_add_(0, case.ids, x.double()).float())
    index = case.ids if case.offsets is None else case.offsets
    size = {"sum": x.nbytes + index.nbytes + calls["sum"]().nbytes}
    for op, dtype in VARIANTS:
        name, values = f"{op} of {dtype}", x.to(dtype)
        calls[name] = with_warpfold(op, values, case)
        size[name] = values.nbytes + index.nbytes + calls[name]().nbytes
    skews = skewed_ids(case) if case.offsets is None else {}
    calls |= {name: with_warpfold("sum", x, case._replace(ids=ids)) for name, ids in skews.items()}
    others = peers(x, case, cub)
    micros = timed(calls | others)

    share = {name: size[name] / micros[name] / limit for name in size}
    best = min(others, key=lambda name: micros[name])
    first = [f"{micros['sum']:.0f}", f"{share['sum']:.0%}", best, f"{micros[best]:.0f}"]
    second = [f"{share[name]:.0%}" for name in list(size)[1:]]
    second += [f"{micros[name] / micros['sum']:.1f}" for name in skews] or 3 * [""]
    return share["sum"], [row(case.name, *first), row(case.name, *second)]


def wall_micros(call: Call) -> float:
    def batch() -> float:
        start = time.perf_counter()
        for _ in range(10):
            call()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1e5

    return statistics.median(batch() for _ in range(5))


def measure_list(name: str, limit: float) -> str:
    sizes, dtype = LISTS[name]
    tensors = [torch.randn(size, device="cuda", dtype=dtype) for size in sizes]
    norms: dict[str, Callable[[Any], Any]] = {
        "ours": warpfold.many.l2,
        "theirs": torch.nn.utils.get_total_norm,
    }
    calls: dict[str, Call] = {who: partial(norm, tensors) for who, norm in norms.items()}
    wanted = sum(tensor.double().square().sum() for tensor in tensors) ** 0.5
    torch.testing.assert_close(calls["ours"](), wanted.float())
    micros = timed(calls)
    share = sum(tensor.nbytes for tensor in tensors) / micros["ours"] / limit
    times = [micros["ours"], micros["theirs"], *map(wall_micros, calls.values())]
    return row(name, f"{share:.0%}", *(f"{each:.0f}" for each in times))


def read_limit() -> float:
    """In bytes a microsecond."""
    x = torch.randn(1 << 28, device="cuda")
    array, jitted = jnp.from_dlpack(x), jax.jit(jnp.sum)
    micros = timed({"torch": x.sum, "jax": lambda: jax.block_until_ready(jitted(array))})
    return float(x.nbytes / min(micros.values()))


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def table(heading: str, rows: list[str]) -> str:
    names = heading.split(", ")
    return "\n".join([row(*names), "|---" + "|---:" * (len(names) - 1) + "|", *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    cub, limit = contenders.build_cub(folder), read_limit()
    shares, rows = zip(*(measure(case, cub, limit) for case in cases()), strict=True)
    card, mean = torch.cuda.get_device_name(), statistics.geometric_mean(shares)
    parts = [
        f"{card}, with a limit of {limit / 1e6:.2f} TB/s. Geometric mean: {mean:.0%}.",
        table("case, warpfold, share of limit, best peer, its time", [pair[0] for pair in rows]),
        table(
            "case, mean, max, argmax, bf16 sum, var, sorted, Zipf, dominant",
            [pair[1] for pair in rows],
        ),
        table(
            "case, share of limit, warpfold, PyTorch, warpfold's wall time, PyTorch's",
            [measure_list(name, limit) for name in LISTS],
        ),
    ]
    (folder / "groups.md").write_text(text := "\n\n".join(parts) + "\n")
    print(text)


if __name__ == "__main__":
    main()
