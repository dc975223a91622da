"""CuPy's streams and graphs. Work that may overlap must never share a workspace."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from libraries import need_cupy, run_python

import warpfold

# Enough that several blocks share each sum, and few enough that two sums run side by side.
LEN = 2**20


@pytest.mark.parametrize("non_blocking", [False, True])
def test_streams_that_are_dropped_with_work_pending(non_blocking):
    cupy = need_cupy()
    source = """extern "C" __global__ void delay(long long cycles) {
        for (long long start = clock64(); clock64() - start < cycles;);
    }"""
    delay, gatekeeper = cupy.RawKernel(source, "delay"), cupy.cuda.Stream(non_blocking=True)
    inputs = [cupy.full(LEN, value, np.float32) for value in range(6)]
    warpfold.mean(inputs[0])
    # More streams than workspaces are kept. Each round's sums wait for one event, and so overlap.
    for _ in range(40):
        cupy.cuda.Device().synchronize()
        with gatekeeper:
            delay((1,), (1,), (np.int64(40_000_000),))
        gate, means = gatekeeper.record(), []
        for x in inputs:
            stream = cupy.cuda.Stream(non_blocking=non_blocking)
            stream.wait_event(gate)
            with stream:
                means.append(warpfold.mean(x))
            del stream
        cupy.cuda.Device().synchronize()
        assert [float(mean) for mean in means] == list(range(6))


def test_each_thread_has_its_own_default_stream():
    cupy = need_cupy()

    def work(value):
        with cupy.cuda.Stream.ptds:
            x = cupy.full(LEN, value, np.float32)
            return {float(mean) for mean in [warpfold.mean(x) for _ in range(200)]}

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(6))) == [{value} for value in range(6)]


@pytest.mark.parametrize("non_blocking", [False, True])
def test_the_first_call_of_a_process_is_captured(non_blocking):
    need_cupy()
    printed = run_python(f"""
        import cupy, warpfold
        x = cupy.zeros({LEN}, "f4")
        cupy.cuda.Device().synchronize()
        with cupy.cuda.Stream(non_blocking={non_blocking}) as stream:
            stream.begin_capture()
            mean = warpfold.mean(x)
            graph = stream.end_capture()
            for value in (1, 2):
                x.fill(value)
                graph.launch()
                print(float(mean))
    """)
    assert printed == ["1.0", "2.0"]


def test_graphs_of_one_stream_replay_side_by_side():
    cupy = need_cupy()
    stream, jobs = cupy.cuda.Stream(), []
    for value in range(6):
        x = cupy.full(LEN, value, np.float32)
        with stream:
            stream.begin_capture()
            mean = warpfold.mean(x)
            jobs.append((x, mean, stream.end_capture(), cupy.cuda.Stream()))
    for _, _, graph, own in jobs * 100:
        graph.launch(own)
    cupy.cuda.Device().synchronize()
    assert [float(mean) for _, mean, _, _ in jobs] == list(range(6))
