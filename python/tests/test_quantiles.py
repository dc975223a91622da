"""Medians and quantiles of arrays in memory, and of Dask's."""

import numpy as np
import pytest
from libraries import LIBRARIES, load

import warpfold

METHODS = ["linear", "lower", "higher", "nearest", "midpoint"]


def sample(shape=(6, 5, 7), dtype=np.float64):
    return (np.random.default_rng(7).standard_normal(shape) * 40).astype(dtype)


def assert_like(ours, theirs, rtol=1e-14):
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=rtol)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", [np.float64, np.int32])
@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2)])
def test_every_method_is_numpys(method, dtype, axis):
    x = sample(dtype=dtype)[::-1, :, 1:]
    for q in (0.3, [0.99, 0, 0.5], np.array([[0.1, 0.2, 0.3], [0.7, 1, 0.25]])):
        for keepdims in (False, True):
            ours = warpfold.quantile(x, q, axis, method=method, keepdims=keepdims)
            assert_like(ours, np.quantile(x, q, axis, method=method, keepdims=keepdims), 1e-13)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, np.float32])
def test_medians_have_numpys_types_and_leave_the_input_alone(dtype):
    x = sample().astype(np.int8).astype(dtype)
    before = x.copy()
    for axis in (None, 0, (1, 2)):
        ours, theirs = warpfold.median(x, axis, overwrite_input=True), np.median(x, axis)
        assert type(ours) is type(theirs)
        assert_like(ours, theirs, 0)
    assert (x == before).all()


def test_nans_spread_or_are_skipped():
    x = np.array([[5, -np.nan, 9, 5, 1], [np.nan] * 5, [1, 2, np.inf, np.inf, 0]], np.float32)
    np.testing.assert_equal(warpfold.median(x, 1), [np.nan, np.nan, 2])
    np.testing.assert_equal(warpfold.nanmedian(x, 1), [5, np.nan, 2])
    np.testing.assert_equal(
        warpfold.nanquantile(x, [0, 0.625], 1), [[1, np.nan, 0], [5, np.nan, np.inf]]
    )


def test_the_other_arguments():
    x, out = sample(), np.empty((2, 6, 7), np.float32)
    assert_like(warpfold.quantile(x, 0.9, absolute=True), np.quantile(abs(x), 0.9))
    assert warpfold.median([4, 1, 3, 2], method="lower") == 2
    assert warpfold.quantile(x, (0.1, 0.9), dim=1, out=out) is out
    np.testing.assert_allclose(out, np.quantile(x, (0.1, 0.9), 1), rtol=1e-6)
    assert warpfold.quantile(x, [], 0).shape == (0, 5, 7)
    assert np.isnan(warpfold.median(x[:0], 0)).all()


def test_long_outputs():
    x = sample((3, 700_001))
    assert_like(warpfold.quantile(x, [0.001, 0.5], 1), np.quantile(x, [0.001, 0.5], 1))
    assert warpfold.quantile(np.arange(2**24 + 4, dtype=np.int32), 1) == 16777219


@pytest.mark.parametrize("library", LIBRARIES)
def test_each_library_gets_its_own_kind_of_array_with_the_same_bits(library):
    library, x = load(library), sample((40, 700), np.float32)
    for axis in (None, 0, 1):
        result = warpfold.quantile(library.put(x), [0.2, 0.9], axis)
        assert type(result) is type(library.put(x))
        np.testing.assert_equal(library.get(result), warpfold.quantile(x, [0.2, 0.9], axis))


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda x: warpfold.quantile(x, 99), ValueError, "from 0 to 1, not 99"),
        (lambda x: warpfold.quantile(x, [0, np.nan]), ValueError, "from 0 to 1, not NaN"),
        (lambda x: warpfold.quantile(x, "0.5"), TypeError, "numbers, not '0.5'"),
        (lambda x: warpfold.quantile(x, [None]), TypeError, "numbers, not None"),
        (lambda x: warpfold.quantile(x, [[0, 1], [1]]), ValueError, "rows of q differ"),
        (lambda x: warpfold.quantile(x, 0.5, method="hazen"), ValueError, "'hazen' is not"),
        (lambda x: warpfold.median(x, where=x > 0), ValueError, "median with where= is not"),
        (lambda x: warpfold.median(np.ma.array(x)), ValueError, "use nanmedian"),
        (lambda x: warpfold.quantile(x, 0.5, weights=x), ValueError, "quantile with weights="),
        (lambda x: warpfold.median(x, by=[0, 1, 1]), ValueError, "median with by= is not"),
        (lambda x: warpfold.median(x * 1j), TypeError, "median of complex128 is not"),
        (lambda x: warpfold.Partial("median", x), ValueError, "median .* partial results"),
        (lambda x: warpfold.median(x, 1), np.exceptions.AxisError, "axis 1"),
        (lambda x: warpfold.median((x > 0)[:0], method="lower"), ValueError, "no elements"),
    ],
)
def test_what_is_not_built_is_refused_by_name(call, error, cause):
    with pytest.raises(error, match=cause):
        call(np.array([1.0, 2.0, 3.0]))


@pytest.mark.parametrize("shape", [(), (0,), (0, 3), (2, 0), (2, 1, 3)])
def test_the_axes_of_q_come_first(shape):
    assert warpfold.quantile(np.ones((4, 5)), np.full(shape, 0.5), 0).shape == (*shape, 5)


def test_dask_needs_whole_outputs_in_each_chunk():
    da = pytest.importorskip("dask.array")
    import warpfold.dask

    x = sample()
    lazy = da.from_array(x, (2, 5, 3))
    assert_like(warpfold.dask.median(lazy, 1).compute(), np.median(x, 1))
    ours = warpfold.dask.nanquantile(lazy, [0.1, 0.7], 1, keepdims=True)
    assert_like(ours.compute(), np.quantile(x, [0.1, 0.7], 1, keepdims=True), 1e-13)
    with pytest.raises(ValueError, match=r"median across chunks .* rechunk\(\{0: -1\}\)"):
        warpfold.dask.median(lazy, (0, 1))
    with pytest.raises(ValueError, match="from 0 to 1"):
        warpfold.dask.quantile(lazy, 2, 1)
