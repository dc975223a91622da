"""Time whole warpfold commands on cached files: the figures of docs/files.md. Needs Linux.

python benches/files.py WARPFOLD gpu          streaming rates, and the CPU against the GPU
python benches/files.py WARPFOLD cores        what one core reduces, op by op
python benches/files.py WARPFOLD memory       time and memory at 0.8 and 8 GB
python benches/files.py WARPFOLD stats FILE   a .safetensors file, against NumPy
"""

import ctypes
import json
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

PIECE = 2 << 20
CORES = sorted(os.sched_getaffinity(0))

NUMPY_STATS = """
import json, sys
import numpy as np
from safetensors import safe_open
rows = {}
with safe_open(sys.argv[1], "np") as file:
    for name in file.keys():
        x = file.get_tensor(name).ravel()
        finite = np.isfinite(x)
        nan = 0 if finite.all() else int(np.isnan(x).sum())
        y = (x if finite.all() else x[finite]).astype(np.float64)
        low, high = float(y.min()), float(y.max())
        rows[name] = dict(min=low, max=high, absmax=max(-low, high), mean=y.mean(), std=y.std(),
            l2=np.sqrt(y @ y), nan=nan, inf=x.size - y.size - nan, zero=int((y == 0).sum()))
print(json.dumps(rows))
"""


def save(folder: str, shape: tuple[int, ...], dtype: str = "f4") -> Path:
    """A .npy file of normal values that repeat every few megabytes."""
    path = Path(folder) / f"{'x'.join(map(str, shape))}-{dtype}.npy"
    values = np.random.default_rng(0).normal(size=2_000_003)
    block = (values * 30 if dtype[0] == "i" else values).astype(dtype).tobytes()
    size = math.prod(shape) * np.dtype(dtype).itemsize
    with open(path, "wb") as file:
        header = {"descr": f"<{dtype}", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(block[: size - offset] for offset in range(0, size, len(block)))
    return path


def best_of(repeats: int, work: Callable[[], object]) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def run(line: str, cores: int = len(CORES)) -> tuple[float, float, str]:
    """The seconds of a whole `reduce` command and of its reduce step, and the device it used."""
    allowed = ",".join(map(str, CORES[:cores]))
    command = ["taskset", "-c", allowed, sys.argv[1], "reduce", *line.split(), "--time"]
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    whole = time.perf_counter() - start
    if done.returncode:
        sys.exit(done.stderr)
    steps = {s: (t, d) for s, t, d in re.findall(r"(\w+) +([\d.]+) ms  (.*)", done.stderr)}
    return whole, float(steps["reduce"][0]) / 1e3, steps["device"][1]


def read_rate(path: Path) -> float:
    """Bytes a second that all cores read from the page cache, each into a buffer of its own."""
    size, threads = path.stat().st_size, len(CORES)

    def share(thread: int) -> None:
        buffer = bytearray(2 * PIECE)
        with open(path, "rb") as file:
            for offset in range(thread * len(buffer), size, threads * len(buffer)):
                os.preadv(file.fileno(), [buffer], offset)

    with ThreadPoolExecutor(threads) as pool:
        return size / best_of(2, lambda: list(pool.map(share, range(threads))))


def upload_rate() -> float:
    """Bytes a second of one large copy from pinned memory to GPU 0."""
    cuda, size = ctypes.CDLL("libcuda.so.1"), ctypes.c_size_t(256 << 20)
    context, host, device = (ctypes.c_void_p() for _ in range(3))

    def call(name: str, *arguments: object) -> None:
        if status := getattr(cuda, name)(*arguments):
            sys.exit(f"{name} failed with status {status}")

    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    call("cuMemAllocHost_v2", ctypes.byref(host), size)
    call("cuMemAlloc_v2", ctypes.byref(device), size)
    seconds = best_of(5, lambda: call("cuMemcpyHtoD_v2", device, host, size))
    call("cuDevicePrimaryCtxRelease_v2", 0)
    return size.value / seconds


def gpu(folder: str) -> None:
    small, large, huge = (save(folder, (n, 1000, 1000)) for n in (100, 2000, 4000))
    read, upload = read_rate(large), upload_rate()
    print(f"read {read / 1e9:.1f} GB/s, pinned upload {upload / 1e9:.1f} GB/s")

    def compare(path: Path, request: str, cores: int = len(CORES)) -> None:
        size, line = path.stat().st_size, f"{request} {path} --device"
        cpu, auto = (run(f"{line} {device}", cores) for device in ("cpu", "auto"))
        # The first run may have to compile a kernel, which the driver then keeps.
        first, gpu = (run(f"{line} gpu", cores) for _ in range(2))
        print(
            f"{path.name}, {cores} cores, {request}: cpu {cpu[0]:.2f} s,",
            f"gpu {gpu[0]:.2f} s (first {first[0]:.2f}), auto takes {auto[2][:3]};",
            f"gpu streams {size / gpu[1] / 1e9:.1f} GB/s,",
            f"{size / gpu[1] / min(read, upload):.0%} of the slower rate",
        )

    for request in ("sum", "stats"):
        compare(small, request)
        compare(large, request)
        compare(huge, request)
    for request in ("sum --axes 0", "sum --axes 2"):
        compare(large, request)
    compare(save(folder, (100, 1000, 1000), "f8"), "logsumexp")
    for path, request in ((large, "stats"), (large, "sum"), (small, "stats")):
        compare(path, request, 2)
    compare(save(folder, (2000, 1000, 1000), "f2"), "stats", 2)


def cores(folder: str) -> None:
    ops = ["sum", "l2", "max", "argmax", "any", "var", "stats", "prod", "logsumexp"]
    print("GB/s", *(f"{op:>9}" for op in ops))
    for dtype in ("i1", "i4", "f2", "f4", "f8"):
        path = save(folder, (2**28 // np.dtype(dtype).itemsize,), dtype)
        steps = [min(run(f"{op} {path} --device cpu", 1)[1] for _ in range(2)) for op in ops]
        print(f"{dtype:4}", *(f"{2**28 / seconds / 1e9:9.1f}" for seconds in steps))


def peak_heap(command: list[str]) -> int:
    """The most anonymous memory that a command is seen to hold, in bytes."""
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max([peak, *map(int, re.findall(r"RssAnon:\s+(\d+)", status))])
            time.sleep(0.005)
    if process.returncode:
        sys.exit(f"{command} failed")
    return peak << 10


def memory(folder: str) -> None:
    for length in (200, 2000):
        path = save(folder, (length, 1000, 1000))
        for axes in ("0", "1", "2", "all"):
            line = f"mean {path} --axes {axes} --memory 256M --device cpu"
            heap = peak_heap([sys.argv[1], "reduce", *line.split()])
            seconds = min(run(line)[0] for _ in range(2))
            print(f"{path.name}, axes {axes}: {seconds:.2f} s, {heap / 1e6:.0f} MB of heap")
        path.unlink()


def stats(path: str) -> None:
    ours = [sys.argv[1], "stats", path, "--json", "--device", "cpu"]
    theirs = [sys.executable, "-c", NUMPY_STATS, path]
    rows, expected = (json.loads(subprocess.check_output(c)) for c in (ours, theirs))
    assert sorted(row["name"] for row in rows) == sorted(expected)
    for field in next(iter(expected.values())):
        pairs = [(row[field], expected[row["name"]][field]) for row in rows]
        worst = max(abs(a - b) / abs(b) if a != b else 0 for a, b in pairs)
        print(f"{field}: worst relative difference {worst:.1e} in {len(rows)} tensors")
    for name, command in (("warpfold", ours), ("numpy", theirs)):
        print(f"{name}: {best_of(5, partial(subprocess.check_output, command)):.3f} s")


if __name__ == "__main__":
    match sys.argv[2:]:
        case ["stats", checkpoint]:
            stats(checkpoint)
        case ["gpu" | "cores" | "memory" as part]:
            with tempfile.TemporaryDirectory() as scratch:
                {"gpu": gpu, "cores": cores, "memory": memory}[part](scratch)
        case _:
            sys.exit(__doc__)
