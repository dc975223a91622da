"""`dtype`, `out`, `initial`, `correction` and `axis` mean what NumPy's do, for every library."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from libraries import LIBRARIES, load
from reference import NAMES

import warpfold

AXES = [(None, False), (None, True), (1, False), ((2, 0), True), ((), False)]


def integers(dtype):
    """Their totals overflow the narrow types."""
    return np.random.default_rng(5).integers(-100, 128, (3, 4, 2)).astype(dtype)


def through(library):
    """Calls a function on a library's copy of an array. JAX narrows a result to 32 bits."""

    def call(name, x, **options):
        theirs = library.put(x)
        result = getattr(warpfold, name)(theirs, **options)
        assert (type(result), result.device) == (type(theirs), theirs.device)
        return library.get(result)

    narrow = {"i8": "i4", "u8": "u4", "f8": "f4"} if library.name == "jax" else {}
    return call, lambda x: x.astype(narrow.get(x.dtype.str[1:], x.dtype))


def on_numpy(name, x, **options):
    return getattr(warpfold, name)(x, **options)


def on_dask(name, x, **options):
    da = pytest.importorskip("dask.array")
    import warpfold.dask

    lazy = getattr(warpfold.dask, name)(da.from_array(x, chunks=2), **options)
    result = lazy.compute(scheduler="sync")
    assert (result.shape, result.dtype) == (lazy.shape, lazy.dtype)
    return result


@pytest.fixture(params=["numpy", "dask", *LIBRARIES])
def engine(request):
    """`call` runs a function on a NumPy array's values, and `check` compares that with NumPy's."""
    if request.param not in LIBRARIES:
        call, narrow = {"numpy": on_numpy, "dask": on_dask}[request.param], lambda x: x
    else:
        call, narrow = through(load(request.param))

    def check(name, x, **options):
        ours, theirs = call(name, x, **options), narrow(getattr(np, name)(x, **options))
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), (name, x.dtype, options)
        tolerance = 1e-6 if ours.dtype == "f4" else 1e-14
        if ours.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=tolerance)
        else:
            np.testing.assert_array_equal(ours, theirs)

    return SimpleNamespace(call=call, check=check)


def test_a_dtype_for_integers(engine):
    names, results = ["sum", "nansum", "prod", "mean"], ["?", "i1", "u1", "i4", "u8", "f4", "f8"]
    for name, source, dtype in itertools.product(names, ["?", "i1", "u1", "i4"], results):
        # NumPy's mean in a narrow or unsigned type divides a total that has wrapped.
        if name != "mean" or dtype in ("i4", "f4", "f8"):
            engine.check(name, integers(source), axis=1, dtype=dtype)


def test_a_float_total_of_integers_does_not_wrap(engine):
    x = np.int32([2**30] * 4)
    for name, wanted in [("sum", 2**32), ("l1", 2**32), ("sumsq", 2**62), ("prod", 2**120)]:
        assert engine.call(name, x, dtype="f4") == float(wanted)
    # NumPy's float32 would lose both ones.
    assert engine.call("sum", np.int32([2**24, 1, 1]), dtype="f4") == 2**24 + 2


def test_wide_integers():
    for call in (on_numpy, on_dask):
        assert call("sum", np.array([2**62, 2**62]), dtype="f8") == 2.0**63
        assert call("sum", np.uint64([2**63, 2**63]), dtype=float) == 2.0**64
        assert call("sum", np.array([2**62, 2**32 + 5]), dtype="i4") == 5
        assert call("max", np.uint64([1]), initial=2**64 - 1) == 2**64 - 1
        assert call("sum", np.array([2**62]), initial=1) == 2**62 + 1
    assert warpfold.sum([1, 2], dtype="bfloat16").dtype.name == "bfloat16"


@pytest.mark.parametrize(
    ("name", "x", "dtype"),
    [
        ("sum", [1.5], "i4"),
        ("var", [1], "i4"),
        ("meanvar", [1], "i4"),
        ("sum", [1], "float8_e5m2"),
        ("sum", [1], complex),
        ("sum", [1], "no such type"),
    ],
)
def test_a_dtype_that_is_refused(name, x, dtype):
    with pytest.raises(TypeError, match="cannot give|does not support"):
        getattr(warpfold, name)(x, dtype=dtype)


@pytest.mark.parametrize("name", ["sum", "prod", "min", "max"])
def test_initial(engine, name):
    floats = integers("f4") / 32
    holes = np.where(floats > 1, np.nan, floats)
    for axis, keepdims in AXES:
        options = {"axis": axis, "keepdims": keepdims}
        engine.check(name, integers("i1"), initial=3, **options)
        engine.check(name, floats, initial=0.5, **options)
        engine.check(f"nan{name}", holes, initial=-2, **options)
        engine.check(name, floats[:, :0], initial=7, **options)
    for initial in (0, 1, np.nan):
        engine.check(name, floats, axis=0, initial=initial)
        engine.check(f"nan{name}", holes, axis=0, initial=initial)
    engine.check(name, integers("?"), axis=2, initial=True)
    engine.check(name, np.array(2, "f4"), initial=3)


def test_initial_has_the_type_of_the_result(engine):
    engine.check("sum", integers("i1"), initial=1000)
    engine.check("sum", integers("i1"), initial=2.75)
    engine.check("sum", integers("i1"), dtype="f4", initial=2.75)
    engine.check("sum", integers("u1"), dtype="i1", initial=-3)
    engine.check("sum", integers("i1"), dtype="u1", initial=200)
    engine.check("sum", integers("f2"), dtype="f4", initial=1e5)
    with pytest.raises(OverflowError):
        engine.call("max", integers("i1"), initial=-np.inf)
    with pytest.raises(ValueError, match="must be a number"):
        engine.call("max", integers("i1"), initial=[1, 2])


def test_a_sum_with_initial_is_rounded_once(engine):
    assert engine.call("sum", np.float32([2**24, 1]), initial=1) == 2**24 + 2
    assert engine.call("sum", np.float32([2**100, 1]), initial=-(2.0**100)) == 1
    assert engine.call("sum", np.float16([60000, 60000]), initial=-60000) == 60000


def test_correction_and_any_sequence_of_axes(engine):
    x = integers("f4")
    for name in ("var", "std", "nanvar", "nanstd"):
        np.testing.assert_allclose(
            engine.call(name, x, axis=range(2), correction=1.5),
            getattr(np, name)(x.astype("f8"), axis=(0, 1), ddof=1.5),
            rtol=2**-23,
        )
    assert engine.call("sum", x, axis=np.arange(1, 3)).tolist() == x.sum((1, 2)).tolist()


def test_dim_and_keepdim_are_axis_and_keepdims():
    x = integers("f4")
    for name in NAMES:
        function = getattr(warpfold, name)
        np.testing.assert_array_equal(
            function(x, dim=1, keepdim=True), function(x, 1, keepdims=True), strict=True
        )
        with pytest.raises(ValueError, match="only one"):
            function(x, 0, dim=0)


def test_correction_is_ddof():
    assert warpfold.meanvar([1, 3], correction=1) == (2, 2)
    with pytest.raises(ValueError, match="only one"):
        warpfold.var([1, 3], ddof=1, correction=1)


@pytest.mark.parametrize("dtype", ["f4", "f8", "g", "c8", "i4"])
def test_a_wider_out_gets_a_wider_result(dtype):
    out = np.zeros((), dtype)
    assert warpfold.sum(np.ones(70_000, "f2"), out=out) is out
    assert out == 70_000
    assert warpfold.var(np.float16([-1000, 1000]), out=out) == 10**6


def test_out_and_other_types():
    assert warpfold.sum([2**62, 2**62], out=np.zeros(())) == 2.0**63
    assert warpfold.sum([2**62, 1], out=np.zeros((), int)) == 2**62 + 1
    assert int(warpfold.sum([2**62, 1], out=np.zeros((), object))[()]) == 2**62 + 1
    assert warpfold.sum(np.float32([2**24, 1]), out=np.zeros(())) == 2**24 + 1
    assert warpfold.sum(np.float32([2**24, 1]), dtype="f4", out=np.zeros(())) == 2**24
    # Through float32 this would become a tie, and round down.
    assert warpfold.sum(np.float32([2048, 1, 2**-20]), out=np.zeros((), "f2")) == 2050


@pytest.mark.parametrize("name", ["torch-cpu", "torch-cuda", "cupy-cuda"])
def test_a_wider_out_of_another_library(name):
    library = load(name)
    out = library.put(np.zeros(2, "f4"))
    warpfold.sum(library.put(np.ones((2, 70_000), "f2")), 1, out=out)
    assert out.tolist() == [70_000] * 2
