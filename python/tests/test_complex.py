"""Complex input, against exact fractions and NumPy's extended precision."""

import itertools
import math
import warnings
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from libraries import LIBRARIES, load, need_cupy, need_jax, need_torch
from reference import NAMES

import warpfold

OPS = ["sum", "mean", "sumsq", "l2", "var", "std"]
FORMS = OPS + [f"nan{op}" for op in OPS]
DEVICES = ["cpu", "cuda"]


@pytest.fixture(params=["numpy", "dask", *LIBRARIES])
def library(request):
    """As `libraries.load`, with the module that has the functions, and the complex types."""
    if request.param == "numpy":
        library = SimpleNamespace(name="numpy", put=np.asarray, get=np.asarray)
    elif request.param == "dask":
        da = pytest.importorskip("dask.array")
        library = SimpleNamespace(name="dask", put=lambda x: da.from_array(x, 3), get=np.asarray)
    else:
        library = load(request.param)
    library.module = pytest.importorskip("warpfold.dask") if library.name == "dask" else warpfold
    library.types = ["complex64"] if library.name == "jax" else ["complex64", "complex128"]

    def call(name, z, *args, **options):
        return library.get(getattr(library.module, name)(library.put(z), *args, **options))

    library.call = call
    return library


def sample(name="sum", dtype="complex64", shape=(4, 5, 3)):
    """For the functions that skip NaNs, one has a NaN in each part, beside a number."""
    real, imaginary = np.random.default_rng(7).uniform(0.5, 1.5, (2, *shape))
    z = np.asarray(real - 1j * imaginary, dtype)
    if name.startswith("nan"):
        z.flat[1], z.flat[8] = complex(np.nan, 70), complex(90, np.nan)
    return z


def expected(name, z, **options):
    z, prefix = np.asarray(z, np.clongdouble), "nan" * name.startswith("nan")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        if hasattr(np, name):
            return getattr(np, name)(z, **options)
        squares = getattr(np, prefix + "sum")(z.real**2 + z.imag**2, **options)
    return np.sqrt(squares) if name.endswith("l2") else squares


def result_type(name, dtype):
    return np.dtype(dtype) if name.endswith(("sum", "mean")) else np.finfo(dtype).dtype


def assert_close(name, actual, wanted, dtype):
    assert (actual.shape, actual.dtype) == (np.shape(wanted), result_type(name, dtype))
    is_wide_spread = name.endswith(("var", "std")) and dtype == "complex128"
    tolerance = 1e-13 if is_wide_spread else np.finfo(dtype).eps
    for part in (np.real, np.imag):
        np.testing.assert_allclose(part(actual), part(wanted), rtol=tolerance)


@pytest.mark.parametrize("name", FORMS)
def test_every_function_over_any_axes(library, name):
    for dtype in library.types:
        z = sample(name, dtype)
        for axis, keepdims in [(None, False), (-1, False), ((2, 0), True), (None, True)]:
            options = {"axis": axis, "keepdims": keepdims}
            assert_close(
                name, library.call(name, z, **options), expected(name, z, **options), dtype
            )


@pytest.mark.parametrize("name", OPS)
def test_views_scalars_and_empty_arrays(library, name):
    z = sample()
    indices = [np.s_[1:, ::2, 1:], np.s_[..., 1], np.s_[1, 2, 0, ...], np.s_[:, :0]]
    for index in indices + ([] if library.name == "torch" else [np.s_[::-1, :, ::-2]]):
        for axis, keepdims in [(None, True), ((), False), (-1 if z[index].ndim else None, False)]:
            options = {"axis": axis, "keepdims": keepdims}
            result = getattr(library.module, name)(library.put(z)[index], **options)
            wanted = expected(name, z[index], **options)
            if z[index].size == 0 and name == "mean":
                wanted = np.full_like(wanted, complex(np.nan, np.nan))
            assert_close(name, library.get(result), wanted, "complex64")


def test_totals_are_correctly_rounded(library):
    for dtype in library.types:
        tiny, huge = float(np.finfo(dtype).eps) / 2, float(np.finfo(dtype).max)
        # Each part misses a midpoint by a hair, on either side, beyond terms that overflow.
        terms = [1 + 1j, tiny + tiny * 1j, tiny**3 - tiny**3 * 1j]
        z = np.array([huge, huge, *terms, -huge, -huge, 0], dtype)
        assert library.call("sum", z) == complex(1 + 2 * tiny, 1)
        assert library.call("mean", z) == complex(1 + 2 * tiny, 1) / 8
    # The real parts' squares alone come to a tie, which the imaginary part breaks.
    z = np.complex64([1, 2**-12 + 2**-40 * 1j])
    assert library.call("sumsq", z) == 1 + 2**-23


def exact_variance(z, ddof):
    total = Fraction(0)
    for part in (z.real, z.imag):
        values = [Fraction(float(value)) for value in part]
        total += sum(value**2 for value in values) - sum(values) ** 2 / len(values)
    return total / (len(z) - ddof)


def test_the_variance_of_complex64_is_rounded_once(library):
    assert library.call("var", np.complex64([1 + 2j, 3 - 2j])) == 5
    z = sample(shape=(40, 6)) + np.complex64(1000 - 3000j)
    wanted = [float(exact_variance(row, 1)) for row in z]
    assert library.call("var", z, 1, ddof=1).tolist() == np.float32(wanted).tolist()
    assert library.call("std", z, 1, ddof=1).tolist() == np.float32(np.sqrt(wanted)).tolist()


def test_nothing_overflows_or_underflows_midway(library):
    for dtype in library.types:
        limits = np.finfo(dtype)
        for scale in (2.0 ** (limits.maxexp - 4), 2.0**limits.minexp):
            z = np.array([3 + 4j, -3 - 4j], dtype) * limits.dtype.type(scale)
            assert library.call("std", z) == 5 * scale
            assert library.call("l2", z[:1]) == 5 * scale


@pytest.mark.parametrize("name", ["var", "std"])
def test_spreads_that_are_not_finite(library, name):
    nan, inf = np.nan, np.inf
    z = np.complex64([[1, 2], [1j, 2j], [1 + 1j] * 2, [complex(1, nan), 2], [complex(1, inf), 2]])
    for ddof in (2, 3.5):
        np.testing.assert_array_equal(
            library.call(name, z, 1, ddof=ddof), [inf, inf, nan, nan, nan]
        )
        assert library.call(name, z[0], ddof=ddof) == inf
        assert np.isnan(library.call("nan" + name, z, 1, ddof=ddof)).all()
    assert np.isnan(library.call(name, z, 1)).tolist() == [False] * 3 + [True] * 2


def test_the_parts_of_a_total_do_not_mix(library):
    total = library.call("sum", np.complex64([complex(1, np.inf), 2]))
    assert (total.real, total.imag) == (3, np.inf)
    mean = library.call("mean", np.complex64([complex(np.nan, 1), 2j]))
    assert np.isnan(mean.real) and mean.imag == 1.5


def test_dtype_and_initial(library):
    z = np.complex64([[2**24 + 1j, 1 + 2**24 * 1j], [3, 4j]])
    assert library.call("l2", z[1], dtype="float16").dtype == np.float16
    assert library.call("var", z[1], dtype="complex64").dtype == np.float32
    assert library.call("sum", z, 1, initial=1 - 2j).tolist() == [
        complex(2**24 + 2, 2**24 - 1),
        4 + 2j,
    ]
    if library.name != "jax":
        assert library.call("sum", z[0], dtype="complex128").item() == (2**24 + 1) * (1 + 1j)
        assert library.call("sumsq", z[0], dtype="float64").item() == 2**49 + 2


@pytest.mark.parametrize(
    "library", ["numpy", "torch-cpu", "torch-cuda", "cupy-cuda"], indirect=True
)
def test_out_picks_the_precision(library):
    z = np.complex64([2**24 + 1j, 1])
    for name, dtype in [("sum", "c16"), ("sumsq", "f8"), ("sumsq", "c16")]:
        out = library.put(np.zeros((), dtype))
        assert getattr(warpfold, name)(library.put(z), out=out) is out
        assert library.get(out).item() == expected(name, z)
    with pytest.raises(TypeError, match="sum of complex64 cannot give float"):
        warpfold.sum(library.put(z), out=library.put(np.zeros((), "i4")))


def test_the_rest_is_refused_by_name(library):
    z = sample(shape=(3,))
    for name in sorted(set(NAMES) - set(FORMS)):
        with pytest.raises(TypeError, match=f"^{name} of complex64 is not supported"):
            library.call(name, z)
    for grouping in [{"by": [0, 1, 0]}, {"offsets": [0, 3], "fill": 0}]:
        with pytest.raises(TypeError, match="mean of complex64 .* by= or offsets="):
            library.call("mean", z, **grouping)
    for name, dtype in [("sum", "float32"), ("l2", "int32")]:
        with pytest.raises(TypeError, match=f"{name} of complex64 cannot give {dtype}"):
            library.call(name, z, dtype=dtype)
    with pytest.raises(TypeError, match="sum of float32 cannot give complex64"):
        library.call("sum", z.real.copy(), dtype="complex64")
    with pytest.raises(np.exceptions.AxisError):
        library.call("sum", z, axis=1)
    with pytest.raises(ValueError, match="ddof"):
        library.call("var", z, ddof=math.inf)
    if library.name != "dask":
        with pytest.raises(TypeError, match="l2 of a list: .* complex64"):
            warpfold.many.l2([library.put(z)])
    with pytest.raises(TypeError, match="Partial for sum of complex64"):
        warpfold.Partial("sum", z)


def test_what_only_numpy_has():
    z = sample()
    records = np.zeros(z.shape, [("flag", "u1"), ("z", "c8")])
    records["z"] = z
    for same in (z.astype(">c8"), records["z"], np.asfortranarray(z)):
        np.testing.assert_array_equal(warpfold.sum(same, 1), warpfold.sum(z, 1), strict=True)
    assert warpfold.sum(np.broadcast_to(1 - 2j, (1000, 3))) == 3000 - 6000j
    assert warpfold.sum([1j, 2], out=np.zeros((), "c8")) == 2 + 1j
    for name, keepdims in itertools.product(OPS, [False, True]):
        assert type(getattr(warpfold, name)(1j, keepdims=keepdims)) is result_type(name, "c16").type
    assert type(warpfold.var(z, ddof=60)) is np.float32


def test_dask_chunks_of_unknown_sizes():
    da, lazy = pytest.importorskip("dask.array"), pytest.importorskip("warpfold.dask")
    z = sample("nan", shape=(30,))
    chunked = da.from_array(z, 7)
    for name in FORMS:
        result = getattr(lazy, name)(chunked[~(chunked.real < 1)]).compute()
        assert_close(name, result, getattr(warpfold, name)(z[~(z.real < 1)]), "complex64")
    steps = da.arange(9, chunks=2).astype("c8")
    assert lazy.var(steps[steps.real > 6], ddof=2).compute() == np.inf
    assert lazy.var(steps[steps.real > 5], ddof=2).compute() == 2


@pytest.mark.parametrize("device", DEVICES)
def test_a_lazily_conjugated_tensor(device):
    torch, z = need_torch(device), sample()
    lazy = torch.tensor(z, device=device).conj().mT
    assert lazy.is_conj()
    for name in OPS:
        result = getattr(warpfold, name)(lazy, 1).cpu().numpy()
        assert_close(name, result, expected(name, z.conj(), axis=2), "complex64")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", OPS)
def test_torch_gradients(name, device):
    torch = need_torch(device)
    z = torch.tensor(sample(name, "complex128", (3, 2)), device=device, requires_grad=True)

    def function(z):
        return getattr(warpfold, name)(z.conj(), 0)

    assert torch.autograd.gradcheck(function, z, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, z)
    assert torch.equal(torch.vmap(function)(z), getattr(warpfold, name)(z.conj(), 1))
    assert function(z.to("meta")).dtype == function(z).dtype


@pytest.mark.parametrize("device", DEVICES)
def test_torch_gradients_at_special_points(device):
    torch = need_torch(device)

    def gradient(name, values, **options):
        z = torch.tensor(values, dtype=torch.complex64, device=device, requires_grad=True)
        getattr(warpfold, name)(z, **options).backward()
        return z.grad.tolist()

    assert gradient("std", [4j, 4j]) == gradient("l2", [0, 0]) == [0, 0]
    assert gradient("std", [1, 3]) == [-0.5, 0.5]
    assert gradient("var", [1, 3], ddof=2) == gradient("std", [1, 3], ddof=2) == [0, 0]
    assert gradient("nanvar", [1j, complex(5, math.nan), 3j]) == [-1j, 0, 1j]


@pytest.mark.filterwarnings("ignore:Torchinductor does not support code generation for complex")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_torch_compile(backend, device):
    torch = need_torch(device)

    def function(z):
        spread = warpfold.nanstd(z, 0, ddof=1)
        return warpfold.nansum(z, 0, initial=1j), warpfold.l2(z[3:], keepdims=True), spread

    torch._dynamo.reset()
    compiled = torch.compile(function, backend=backend, fullgraph=True, dynamic=True)
    outcomes = []
    for each in (function, compiled):
        z = torch.tensor(sample("nan", shape=(6, 3)), device=device, requires_grad=True)
        results = each(z)
        sum(result.abs().sum() for result in results).backward()
        outcomes.append((results, z.grad))
    torch.testing.assert_close(outcomes[1][0], outcomes[0][0], rtol=0, atol=0)
    torch.testing.assert_close(outcomes[1][1], outcomes[0][1])


def test_torch_graphs_capture_a_call():
    """Capture fails if anything waits for the GPU."""
    torch, z = need_torch("cuda"), sample("nan")
    held, graph = torch.zeros(z.shape, dtype=torch.complex64, device="cuda"), torch.cuda.CUDAGraph()
    for name in FORMS:
        getattr(warpfold, name)(held, 1)
    with torch.cuda.graph(graph):
        results = [getattr(warpfold, name)(held, 1) for name in FORMS]
    held.copy_(torch.tensor(z))
    graph.replay()
    for name, result in zip(FORMS, results, strict=True):
        assert_close(name, result.cpu().numpy(), getattr(warpfold, name)(z, 1), "complex64")


def test_cupy_reads_a_transposed_array_in_place():
    cupy, z = need_cupy(), sample(shape=(1000, 300))
    held, pool = cupy.asarray(z).T, cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        results = [getattr(warpfold, name)(held, 1) for name in OPS]
    assert pool.total_bytes() < z.nbytes / 10
    for name, result in zip(OPS, results, strict=True):
        assert_close(name, result.get(), expected(name, z, axis=0), "complex64")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", FORMS)
def test_jax_transforms(name, device):
    jax, function = need_jax(device), getattr(warpfold, name)
    host = sample(name, shape=(40, 6))
    z = jax.device_put(host, jax.devices(device)[0])
    batched = jax.jit(jax.vmap(function))(z)
    np.testing.assert_array_equal(np.asarray(batched), function(host, 1), strict=True)

    def plain(z):
        """By JAX's own functions, on the elements that are numbers."""
        z, op = z[~np.isnan(host)], name.removeprefix("nan")
        if op in ("sumsq", "l2"):
            return jax.numpy.linalg.norm(z) ** (2 if op == "sumsq" else 1)
        return getattr(jax.numpy, op)(z)

    ours, theirs = (jax.grad(lambda z, f=f: abs(f(z)))(z) for f in (jax.jit(function), plain))
    np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize("device", DEVICES)
def test_jax_in_64_bits_and_its_errors(device):
    jax = need_jax(device)
    from jax.test_util import check_grads

    from warpfold._jax import enable_x64

    host = sample(dtype="complex128", shape=(3, 2))
    with enable_x64(True):
        z = jax.device_put(host, jax.devices(device)[0])
        for name in ["mean", "std"]:
            function = jax.jit(getattr(warpfold, name))
            assert_close(name, np.asarray(function(z)), expected(name, host), "complex128")
            check_grads(function, (z,), order=2)
    z = jax.device_put(np.complex64([1, 2]), jax.devices(device)[0])
    assert jax.jit(lambda z: warpfold.var(z, ddof=2))(z) == np.inf
    assert jax.jit(lambda z: warpfold.sum(z, dtype="complex128", initial=1j))(z) == 3 + 1j
    with pytest.raises(TypeError, match="max of complex64"):
        jax.jit(warpfold.max)(z)
    with pytest.raises(ValueError, match="ddof"):
        jax.eval_shape(lambda z: warpfold.var(z, ddof=math.nan), z)
