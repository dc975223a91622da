"""Times `warpfold.dask.nanmean` beside Dask's own, over the time axis of a weather field.

Needs warpfold and Dask, and Linux for the memory figures. Prints a Markdown table.
"""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

SHAPE = (48, 721, 1440)
ROUNDS = 7


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3 * 1.024


def measure(is_ours: bool, dtype: str, steps: int) -> tuple[float, float]:
    """The best time in milliseconds, and the peak megabytes beyond those held before."""
    import dask.array as da
    import numpy as np
    import warpfold.dask

    rng, field = np.random.default_rng(0), np.empty(SHAPE, dtype)
    for step in field:
        step[...] = rng.normal(288, 10, step.shape)
        step[rng.random(step.shape) < 0.01] = np.nan
    before = peak_megabytes()
    # Each chunk is copied as it is needed, as if it were read from a file.
    chunks = da.core.normalize_chunks((steps, -1, -1), SHAPE)  # type: ignore[no-untyped-call]
    lazy = da.map_blocks(  # type: ignore[no-untyped-call]
        lambda block_id: field[block_id[0] * steps :][:steps].copy(),
        chunks=chunks,
        meta=field[:0, :0, :0],
        name="field",
    )
    nanmean: Any = warpfold.dask.nanmean if is_ours else da.nanmean
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        nanmean(lazy, axis=0).compute()
        times.append(time.perf_counter() - start)
    return min(times) * 1e3, peak_megabytes() - before


def main() -> None:
    print("| type | steps in a chunk | warpfold, ms | Dask, ms | warpfold, MB | Dask, MB |")
    print("|---|--:|--:|--:|--:|--:|")
    for dtype in ("float32", "float64"):
        for steps in (1, 4, 12, 24, 48):
            figures = []
            for is_ours in (True, False):
                # A process's peak memory never falls.
                with ProcessPoolExecutor(1, get_context("spawn")) as process:
                    figures.append(process.submit(measure, is_ours, dtype, steps).result())
            cells = [f"{side[figure]:.0f}" for figure in (0, 1) for side in figures]
            print(f"| {dtype} | {steps} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
