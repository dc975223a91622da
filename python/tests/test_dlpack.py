"""Arrays of other libraries. A library or GPU that is missing shows as a skip."""

import ctypes
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from libraries import LIBRARIES, Foreign, load, need_cupy, need_jax, need_torch, run_python
from reference import NAMES, assert_close, expected, fields, sample

import warpfold

# About a tenth of a second: far longer than the host needs to enqueue what follows.
CYCLES = 200_000_000


@pytest.fixture(params=LIBRARIES)
def library(request):
    return load(request.param)


def test_every_function(library):
    for name in NAMES:
        x = sample(name)
        theirs = library.put(x)
        result = getattr(warpfold, name)(theirs, axis=1)
        assert_close(result, expected(name, x, axis=1), library.get)
        for field in fields(result):
            assert (type(field), field.device) == (type(theirs), theirs.device)


def test_element_types(library):
    for dtype in "?bhiBef" + ("" if library.name == "jax" else "lLd"):
        x = (np.arange(24).reshape(4, 6) % 5 - 1).astype(dtype)
        result = library.get(warpfold.min(library.put(x), axis=0))
        np.testing.assert_array_equal(result, x.min(axis=0), strict=True)


def test_views(library):
    x = sample("sum")
    steps = [np.s_[1:, ::2, 1:], np.s_[:, 2], np.s_[1, 2, 3, ...], np.s_[:, :0]]
    for index in steps + ([] if library.name == "torch" else [np.s_[::-1, :, ::-2]]):
        for axis in (None, -1) if x[index].ndim else (None,):
            result = warpfold.sum(library.put(x)[index], axis=axis)
            assert_close(result, expected("sum", x[index], axis=axis), library.get)


def test_a_large_job_has_the_bits_of_the_cpu(library):
    x = np.random.default_rng(1).standard_normal((40, 500, 256), np.float32)
    for axis in [(0, 1), 2, None]:
        result = library.get(warpfold.l2(library.put(x), axis=axis, keepdims=True))
        np.testing.assert_array_equal(result, warpfold.l2(x, axis, keepdims=True), strict=True)


def test_errors(library):
    with pytest.raises(np.exceptions.AxisError):
        warpfold.sum(library.put(np.ones(3, np.float32)), axis=1)
    with pytest.raises(ValueError, match="no elements"):
        warpfold.max(library.put(np.ones((3, 0), np.float32)), axis=1)
    with pytest.raises(TypeError, match="complex64"):
        warpfold.max(library.put(np.ones(3, np.complex64)))


def test_a_bare_producer_gets_a_producer_back_and_is_released():
    x = np.arange(6.0)
    watch = weakref.ref(x)
    bare = SimpleNamespace(__dlpack__=x.__dlpack__, __dlpack_device__=x.__dlpack_device__)
    result = warpfold.sum(bare)
    del x, bare
    assert watch() is None
    assert np.from_dlpack(result) == 15


def bare(array):
    """A producer whose library has no array API."""
    return SimpleNamespace(__dlpack__=array.__dlpack__, __dlpack_device__=array.__dlpack_device__)


def test_a_read_only_producer():
    x = np.arange(6.0)
    x.flags.writeable = False
    assert warpfold.sum(Foreign(x)).array == 15
    assert warpfold.sum(bare(x), initial=1) == 16


def test_a_producer_from_before_max_version():
    x = np.arange(6.0)
    old = SimpleNamespace(
        __dlpack__=lambda stream=None: x.__dlpack__(), __dlpack_device__=x.__dlpack_device__
    )
    assert warpfold.sum(old) == 15


@pytest.mark.parametrize(
    "values", [[1.5, -2.0, 4.0], [3, 1, 2], [1.5, None, 4.0], [3, None, 2], [True, False, True]]
)
def test_pyarrow_gets_numpy_arrays(values):
    arrow = pytest.importorskip("pyarrow").array(values)
    for name in NAMES:
        wanted = getattr(warpfold, name)(np.asarray(arrow))
        for ours, theirs in zip(
            fields(getattr(warpfold, name)(arrow)), fields(wanted), strict=True
        ):
            assert type(ours) is np.ndarray
            np.testing.assert_array_equal(np.from_dlpack(ours), theirs, strict=True)
    assert float(warpfold.nansum(arrow, dtype="f8", initial=1)) == 1 + sum(filter(None, values))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_result_that_numpy_cannot_hold_has_fields_too(device):
    torch = need_torch(device)
    x = torch.tensor([[1, 5, 3], [4, 2, 6]], dtype=torch.bfloat16, device=device)
    low, high = map(torch.from_dlpack, warpfold.minmax(bare(x), axis=0))
    assert (low.tolist(), high.tolist(), high.dtype) == ([1, 2, 3], [4, 5, 6], x.dtype)
    assert [torch.from_dlpack(field).item() for field in warpfold.minmax(bare(x))] == [1, 6]
    shapes = [torch.from_dlpack(field).shape for field in warpfold.minmax(bare(x[:0]), axis=1)]
    assert shapes == [(0,), (0,)]


def test_a_negative_stride_that_was_divided_as_unsigned():
    x = np.float32([1, 9, 2, 3])[::-1]
    capsule = x.__dlpack__()
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    tensor = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    strides = ctypes.POINTER(ctypes.c_int64).from_address(tensor + 32)
    assert strides[0] == -1
    strides[0] = (2**64 - 4) // 4
    like_cupy = SimpleNamespace(__dlpack__=lambda **_: capsule, __dlpack_device__=lambda: (1, 0))
    assert np.from_dlpack(warpfold.argmax(like_cupy)) == 2


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_torch_particulars(device):
    torch = need_torch(device)
    ones = torch.ones(1000, dtype=torch.bfloat16, device=device)
    total = warpfold.sum(ones.expand(3, 1000).T, axis=0)
    assert (total.dtype, total.tolist()) == (torch.bfloat16, [1000] * 3)
    assert warpfold.sum(ones, dtype=torch.float32).dtype == torch.float32
    assert warpfold.sum(ones.to(torch.float8_e4m3fn)).item() == 1000
    lazily_negated = torch.tensor([1 + 2j, 3j], device=device).conj().imag
    assert warpfold.sum(lazily_negated).item() == -5


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_jax_particulars(device):
    jax = need_jax(device)
    ones = jax.device_put(np.ones(1000, jax.numpy.bfloat16), jax.devices(device)[0])
    total = warpfold.sum(ones)
    assert (total.dtype, float(total)) == (ones.dtype, 1000)
    assert warpfold.argmax(ones).dtype == jax.numpy.argmax(ones).dtype


@pytest.mark.parametrize("side", [False, True])
def test_torch_cuda_follows_an_asynchronous_producer(side):
    torch = need_torch("cuda")
    stream = torch.cuda.Stream() if side else torch.cuda.default_stream()
    with torch.cuda.stream(stream):
        x = torch.zeros(2**20, device="cuda")
        # The first round loads every kernel, which may wait for the GPU.
        for value in (1, 2):
            torch.cuda._sleep(CYCLES)
            doubled = warpfold.sum(x.fill_(value)) * 2
            was_running = not stream.query()
            assert doubled.item() == 2 * value * 2**20
        assert was_running


def test_torch_cuda_keeps_a_dropped_input():
    torch = need_torch("cuda")
    side = torch.cuda.Stream()
    for _ in range(2):
        x = torch.ones(2**22, device="cuda")
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            torch.cuda._sleep(CYCLES)
            total = warpfold.sum(x)
        del x
        overwrites = [torch.zeros(2**22, device="cuda") for _ in range(4)]
        torch.cuda.synchronize()
        assert total.item() == 2**22
        del overwrites


def test_torch_cuda_from_many_threads_and_streams():
    torch = need_torch("cuda")

    def work(value):
        with torch.cuda.stream(torch.cuda.Stream() if value % 2 else None):
            x = torch.full((2**22,), float(value), device="cuda")
            return {total.item() for total in [warpfold.mean(x) for _ in range(100)]}

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(6))) == [{value} for value in range(6)]


def test_torch_cuda_graph():
    torch = need_torch("cuda")
    x, graph = torch.zeros(2**20, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total = warpfold.sum(x)
    for value in (1, 2):
        x.fill_(value)
        graph.replay()
        assert total.item() == value * 2**20


def test_torch_cuda_async_allocator_with_foreign_memory():
    need_torch("cuda"), need_cupy()
    program = """
        import cupy, torch, warpfold
        for x in (torch.from_dlpack(cupy.ones(1000, "f4")), torch.ones(1000, device="cuda")):
            print(warpfold.sum(x).item(), torch.cuda.get_allocator_backend())
    """
    printed = run_python(program, PYTORCH_CUDA_ALLOC_CONF="backend:cudaMallocAsync")
    assert printed == ["1000.0", "cudaMallocAsync"] * 2


def delay(cupy):
    source = """extern "C" __global__ void delay(long long cycles) {
        for (long long start = clock64(); clock64() - start < cycles;);
    }"""
    cupy.RawKernel(source, "delay")((1,), (1,), (np.int64(CYCLES),))


@pytest.mark.parametrize("kind", ["null", "ptds", "side"])
def test_cupy_cuda_follows_an_asynchronous_producer(kind):
    cupy = need_cupy()
    streams = cupy.cuda.Stream
    with streams(non_blocking=True) if kind == "side" else getattr(streams, kind) as stream:
        x = cupy.zeros(2**20, np.float32)
        for value in (1, 2):
            delay(cupy)
            x.fill(value)
            total = warpfold.sum(x)
            was_running = not stream.done
            assert total.get() == value * 2**20
        assert was_running


def test_cupy_cuda_keeps_a_dropped_input_only_until_it_is_done():
    cupy = need_cupy()
    side = cupy.cuda.Stream(non_blocking=True)
    for _ in range(2):
        x = cupy.ones(2**22, np.float32)
        watch = weakref.ref(x)
        cupy.cuda.Device().synchronize()
        with side:
            delay(cupy)
            total = warpfold.sum(x)
        del x
        cupy.zeros(2**22, np.float32)
        side.synchronize()
        assert total.get() == 2**22
    deadline = time.monotonic() + 5
    while watch() is not None:
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("before", ["", "import warpfold; warpfold.sum(x)"])
def test_cupy_cuda_from_a_thread_that_outlives_the_main_one(before):
    need_cupy()
    program = f"""
        import cupy, threading
        x = cupy.ones(1000, "f4")
        {before}
        def work():
            threading.main_thread().join()
            import warpfold
            print(*(warpfold.sum(x).get() for _ in range(20)))
        threading.Thread(target=work).start()
    """
    assert run_python(program) == ["1000.0"] * 20


def test_jax_cuda_follows_an_asynchronous_producer():
    jax = need_jax("cuda")

    @jax.jit
    def slowly(x):
        return jax.lax.fori_loop(0, 400, lambda _, x: x.T + 1, x)

    for value in (1, 2):
        x = slowly(jax.numpy.full((8192, 8192), value, np.float32))
        assert warpfold.mean(x) == value + 400
