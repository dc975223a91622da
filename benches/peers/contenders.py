"""Each library's way to run a case, as a call with no arguments on data that is already in place."""

import ctypes
import math
import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import cupy
import cupyx.scipy.special
import jax
import jax.numpy as jnp
import torch
import warpfold

jax.config.update("jax_enable_x64", True)

Case = dict[str, Any]
Call = Callable[[], Any]

DTYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "u8": torch.uint8,
    "i8": torch.int8,
    "i32": torch.int32,
    "i64": torch.int64,
}


def random_input(case: Case) -> torch.Tensor:
    dtype = DTYPES[case["dtype"]]
    if dtype.is_floating_point:
        return torch.randn(case["shape"], device="cuda", dtype=dtype)
    return torch.randint(
        0,
        128 if dtype == torch.int8 else 256,
        case["shape"],
        device="cuda",
        dtype=dtype,
    )


def torch_op(case: Case) -> Callable[[torch.Tensor], torch.Tensor]:
    axes = tuple(case["axes"])
    ops: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
        "sum": lambda x: x.sum(axes),
        "mean": lambda x: x.mean(axes, dtype=None if x.is_floating_point() else torch.float64),
        "min": lambda x: x.amin(axes),
        "max": lambda x: x.amax(axes),
        "argmin": lambda x: x.argmin(*axes),
        "argmax": lambda x: x.argmax(*axes),
        "var": lambda x: x.var(axes, correction=0),
        "std": lambda x: x.std(axes, correction=0),
        "l1": lambda x: torch.linalg.vector_norm(x, 1, axes),
        "l2": lambda x: torch.linalg.vector_norm(x, 2, axes),
        "logsumexp": lambda x: x.logsumexp(axes),
    }
    return ops[case["op"]]


def numpy_op(case: Case, xp: Any, logsumexp: Callable[..., Any]) -> Callable[[Any], Any]:
    op, axes = case["op"], tuple(case["axes"])
    ops: dict[str, Callable[[Any], Any]] = {
        "argmin": lambda x: xp.argmin(x, *axes),
        "argmax": lambda x: xp.argmax(x, *axes),
        "l1": lambda x: xp.sum(xp.abs(x), axes),
        "l2": lambda x: xp.sqrt(xp.sum(x * x, axes)),
        "logsumexp": lambda x: logsumexp(x, axes),
    }
    return ops.get(op, lambda x: getattr(xp, op)(x, axes))


def with_warpfold(case: Case, x: torch.Tensor) -> Call:
    reduce, axes = getattr(warpfold, case["op"]), tuple(case["axes"])
    return lambda: reduce(x, axis=axes)


def with_torch(case: Case, x: torch.Tensor) -> Call:
    reduce = torch_op(case)
    return lambda: reduce(x)


def with_compile(case: Case, x: torch.Tensor) -> Call:
    torch._dynamo.reset()
    reduce = torch.compile(torch_op(case), dynamic=False)
    return lambda: reduce(x)


def with_cupy(case: Case, x: torch.Tensor) -> Call:
    reduce, array = (
        numpy_op(case, cupy, cupyx.scipy.special.logsumexp),
        cupy.from_dlpack(x),
    )
    return lambda: reduce(array)


def with_jax(case: Case, x: torch.Tensor) -> Call:
    reduce, array = jax.jit(numpy_op(case, jnp, jax.nn.logsumexp)), jnp.from_dlpack(x)
    return lambda: jax.block_until_ready(reduce(array))


def build_cub(folder: Path) -> Path:
    """The library that calls CUB, unless `folder` has it already."""
    library = folder / "cub.so"
    if not library.exists():
        flags = ["-O3", "-arch=native", "-shared", "-Xcompiler=-fPIC"]
        source = Path(__file__).with_name("cub.cu")
        subprocess.run(["nvcc", *flags, source, "-o", library], check=True)
    return library


class CubCall(ctypes.Structure):
    _fields_ = (
        ("input", ctypes.c_void_p),
        ("output", ctypes.c_void_p),
        ("scratch", ctypes.c_void_p),
        ("scratch_bytes", ctypes.c_size_t),
        ("rows", ctypes.c_int64),
        ("length", ctypes.c_int64),
    )


def with_cub(library: Path, case: Case, x: torch.Tensor) -> Call:
    kept = x.ndim - len(case["axes"])
    if sorted(axis % x.ndim for axis in case["axes"]) != list(range(kept, x.ndim)):
        raise NotImplementedError("CUB reduces only the last axes")
    rows, op = math.prod(x.shape[:kept]), case["op"]
    raw = torch.empty(16 * rows, dtype=torch.uint8, device="cuda")
    if op == "argmax":
        pair_words = 4 if x.itemsize == 8 else 2
        result = raw.view(torch.int32)[: rows * pair_words : pair_words]
    elif op == "max" or x.dtype == torch.float64:
        result = raw.view(x.dtype)[:rows]
    else:
        result = raw.view(torch.float32 if x.is_floating_point() else torch.int64)[:rows]

    reduce = ctypes.CDLL(str(library.resolve())).cub_reduce
    call = CubCall(x.data_ptr(), raw.data_ptr(), None, 0, rows, x.numel() // rows)
    arguments = (op.encode(), case["dtype"].encode(), ctypes.byref(call))
    if reduce(*arguments) != 0:
        raise NotImplementedError("CUB has no such reduction")
    scratch = torch.empty(call.scratch_bytes, dtype=torch.uint8, device="cuda")

    def run() -> torch.Tensor:
        call.scratch = scratch.data_ptr()
        if status := reduce(*arguments):
            raise RuntimeError(f"CUDA error {status}")
        return result

    return run
