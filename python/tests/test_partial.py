"""warpfold.Partial: make, merge, pickle, finish."""

import math
import pickle
import sys
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from reference import NAMES, assert_close, expected, sample

import warpfold
from warpfold import Partial


def parts(name, x, axis, cuts, **options):
    """Of `x`, cut along its first axis."""
    origins = [(start, *[0] * (x.ndim - 1)) for start in (0, *cuts)]
    return [
        Partial(name, part, axis, origin=origin, shape=x.shape, **options)
        for part, origin in zip(np.split(x, cuts), origins, strict=True)
    ]


@pytest.mark.parametrize("name", NAMES)
def test_every_function(name):
    x = sample(name)
    for axis, keepdims in [(None, False), (0, True), ((0, -1), False)]:
        *rest, last = parts(name, x, axis, (1, 1, 4), keepdims=keepdims)
        result = last.merge(*pickle.loads(pickle.dumps(rest))).finish()
        assert type(result) is type(getattr(warpfold, name)(x, axis, keepdims=keepdims))
        if "arg" not in name or not isinstance(axis, tuple):
            assert_close(result, expected(name, x, axis=axis, keepdims=keepdims))
        else:
            assert np.array_equal(result, getattr(warpfold, name)(x, axis))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sums_and_means_are_exact_however_they_are_cut(dtype):
    rng = np.random.default_rng(15)
    span = np.finfo(dtype).maxexp - 10
    large = np.ldexp(rng.standard_normal((60, 9)), rng.integers(-span, span, (60, 9)))
    x = rng.permuted(np.vstack([large, -large, rng.standard_normal((3, 9))]), axis=0).astype(dtype)
    for cuts in [range(1, len(x)), (5, 6, 100), ()]:
        first, *rest = parts("sum", x, 0, cuts, dtype="float64")
        assert first.merge(*rest).finish().tolist() == [math.fsum(column) for column in x.T]
        first, *rest = parts("mean", x, 0, cuts, dtype="float64")
        means = [float(sum(map(Fraction, column)) / len(x)) for column in x.T.tolist()]
        assert first.merge(*rest).finish().tolist() == means


def test_merging_changes_neither_side_and_keeps_no_input():
    x = np.array([1.0, 2.0])
    a, b = Partial(warpfold.sum, x), Partial("sum", [10.0])
    x[:] = 0
    assert [p.finish() for p in (a.merge(b), b.merge(a, a), a, b, a.merge())] == [13, 16, 3, 10, 3]


def test_options():
    assert Partial("var", [1, 3], ddof=1).merge(Partial("var", [5], ddof=1)).finish() == 4
    assert Partial("argmax", [7, 7], last_index=True).finish() == 1
    assert Partial("sum", np.ones(300, ml_dtypes.bfloat16)).finish().dtype == ml_dtypes.bfloat16
    assert Partial("max", []).merge(Partial("max", [2.0])).finish() == 2
    assert Partial("sum", np.ones((3, 0)), 0).finish().shape == (0,)
    assert "mean" in repr(Partial("mean", [1.0]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_partials_are_small(dtype):
    x = np.random.default_rng(1).normal(288, 10, (100, 20_000)).astype(dtype)
    for part, limit in [(x[:1], x[0].nbytes), (x, 32 * x.shape[1])]:
        partial = Partial("nanmean", part, 0)
        assert x.shape[1] < sys.getsizeof(partial) < limit + 1000
        assert len(pickle.dumps(partial)) < limit + 1000


def test_errors():
    total = Partial("sum", np.ones((2, 3)), 0)
    for other, message in [
        (Partial("mean", np.ones((2, 3)), 0), "one is sum of f64, the other mean of f64"),
        (Partial("sum", np.ones((2, 3), "f4"), 0), "f32"),
        (Partial("nansum", np.ones((2, 3)), 0), "different options"),
        (Partial("sum", np.ones((2, 4)), 0), "shapes"),
    ]:
        with pytest.raises(ValueError, match=message):
            total.merge(other)
    with pytest.raises(TypeError, match="not list"):
        total.merge([total])
    with pytest.raises(ValueError, match="origin"):
        Partial("argmax", [1, 2]).merge(Partial("argmax", [3, 4]))
    with pytest.raises(ValueError, match="both or neither"):
        Partial("argmax", [1], origin=[1])
    with pytest.raises(ValueError, match="negative"):
        Partial("argmax", [1], origin=[-1], shape=[2])
    with pytest.raises(ValueError, match="no elements"):
        Partial("max", []).finish()
    for op in ("mode", np.sum, None):
        with pytest.raises(ValueError, match="not one of warpfold's functions"):
            Partial(op, [1])
    with pytest.raises(TypeError, match="mask"):
        Partial("sum", [np.ma.masked_less([1, 2], 2)])
    damaged = pickle.dumps(total).replace(np.float64(1).tobytes(), np.float64(2).tobytes())
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(damaged)
