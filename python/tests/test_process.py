"""CPU calls among the rest of a process: its signals, threads, memory and floating-point mode."""

import sys

import pytest
from libraries import need_torch, run_python

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")

STATUS = """
        def status(name):
            line = next(line for line in open("/proc/self/status") if line.startswith(name + ":"))
            return int(line.split()[1])
"""


@pytest.mark.parametrize(
    "call",
    [
        "logsumexp(x)",
        "var(x, (0, 1))",
        "argmax(x, (1, 2))",
        "all(numpy.broadcast_to(True, x.shape))",
    ],
)
def test_ctrl_c_ends_a_call_that_would_take_days(call):
    program = f"""
        import os, signal, threading, numpy, warpfold
        signal.signal(signal.SIGINT, signal.default_int_handler)
        x = numpy.broadcast_to(numpy.ones(2**20, "f4"), (2**10, 2**20, 2**20))
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            warpfold.{call}
        except KeyboardInterrupt:
            print(warpfold.sum(x[0, 0]))
    """
    assert [float(total) for total in run_python(program)] == [2**20]


def test_a_signal_handler_that_returns_lets_the_call_finish():
    program = """
        import signal, numpy, warpfold
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
        print(warpfold.sum(numpy.broadcast_to(numpy.ones(2**20, int), (2**10, 2**20))))
        signal.setitimer(signal.ITIMER_REAL, 0)
    """
    assert run_python(program) == [str(2**30)]


@linux
def test_threads_that_cannot_be_started_are_tried_again():
    program = f"""
        import resource, numpy, warpfold
        {STATUS}
        x = numpy.ones(2**20, int)
        limits = resource.getrlimit(resource.RLIMIT_AS)
        # There is no room for a thread's stack.
        resource.setrlimit(resource.RLIMIT_AS, ((status("VmSize") + 1024) * 1024, limits[1]))
        try:
            warpfold.sum(x)
        except RuntimeError as error:
            print("threads" in str(error), warpfold.sum(x[:10]))
        resource.setrlimit(resource.RLIMIT_AS, limits)
        print(warpfold.sum(x))
    """
    assert run_python(program) == ["True", "10", str(2**20)]


@linux
def test_the_only_threads_are_those_of_one_pool_for_large_calls():
    program = f"""
        import numpy, warpfold
        {STATUS}
        before = status("Threads")
        for size in (2**18 - 2, 2**18, 2**22):
            for axis in (None, 0, 1):
                warpfold.sum(numpy.ones((size // 2, 2), "f4"), axis)
            print(status("Threads") - before)
    """
    assert run_python(program, RAYON_NUM_THREADS="3") == ["0", "3", "3"]


@linux
@pytest.mark.parametrize(
    ("library", "put"),
    [("numpy", "numpy.asarray"), ("torch", "torch.from_numpy"), ("jax", "jax.device_put")],
)
def test_a_result_is_held_once(library, put):
    pytest.importorskip(library)
    program = f"""
        import numpy, warpfold, {library}
        {STATUS}
        source = numpy.ones((2**25, 1), "f4")
        x = {put}(source)
        warpfold.max(x, 0)
        open("/proc/self/clear_refs", "w").write("5")
        before = status("VmRSS")
        result = warpfold.max(x, 1)
        result[0].item()
        print((status("VmHWM") - before) * 1024 / source.nbytes)
    """
    assert 0.9 < float(*run_python(program, JAX_PLATFORMS="cpu")) < 1.5


def test_flush_to_zero_is_ignored_and_left_as_it_was():
    need_torch("cpu")
    program = """
        import numpy, torch, warpfold
        x, smallest = numpy.full(2**22, 2.0**-140, "f4"), 5e-324
        for flush in (True, False):
            assert torch.set_flush_denormal(flush)
            for part in (x, x[: 2**16]):
                total = float(warpfold.sum(part)) * 2**140
                print(total == part.size, warpfold.count_nonzero(part) == part.size)
            print((smallest * 2 == 0) == flush)
    """
    assert run_python(program) == ["True"] * 10


def test_bfloat16_by_name_and_no_library_is_imported_unasked():
    program = """
        import sys, warpfold
        warpfold.sum([1.0])
        print(len({"cupy", "dask", "jax", "ml_dtypes", "torch"} & set(sys.modules)))
        sys.modules["ml_dtypes"] = None
        try:
            warpfold.sum([1.0], dtype="bfloat16")
        except TypeError as error:
            print("ml_dtypes" in str(error))
        del sys.modules["ml_dtypes"]
        print(warpfold.sum([1.0], dtype="bfloat16").dtype)
    """
    assert run_python(program) == ["0", "True", "bfloat16"]
