"""Arguments, results and errors, on NumPy arrays."""

import ast
import multiprocessing
import pickle
import sys
import threading
from collections import deque
from fractions import Fraction
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from reference import NAMES, PAIR_NAMES, RANK_NAMES, assert_close, expected, fields, sample

import warpfold


@pytest.mark.parametrize("name", NAMES)
def test_every_function(name):
    x = sample(name)
    for axis in [None, 0, -1, np.int64(1)] + ([] if "arg" in name else [(0, 2)]):
        for keepdims in (False, True):
            result = getattr(warpfold, name)(x, axis=axis, keepdims=keepdims)
            assert_close(result, expected(name, x, axis=axis, keepdims=keepdims))
    assert all(isinstance(field, np.generic) for field in fields(getattr(warpfold, name)(x)))


@pytest.mark.parametrize("name", [name for name in NAMES if hasattr(np, name)])
def test_result_types_are_numpys(name):
    for dtype in "?bhilBHILefd":
        x = np.arange(6).reshape(2, 3).astype(dtype)
        assert getattr(warpfold, name)(x, 0).dtype == getattr(np, name)(x, 0).dtype


def test_arg_ops_take_several_axes_and_the_last_index():
    x = np.zeros((2, 3, 4))
    x[0, :, 2] = x[1, :, 1] = 9
    assert warpfold.argmax(x, axis=(2, 0)).tolist() == [2, 2, 2]
    assert warpfold.argmax(x, axis=(0, 2), last_index=True).tolist() == [5, 5, 5]


def test_options():
    x = np.float32([[2**24, 1], [1, 3]])
    assert warpfold.sum(x, dtype=np.float64) == 2**24 + 5
    assert warpfold.sum(x, axis=()).tolist() == x.tolist()
    assert warpfold.var([1, 2, 3, 4], ddof=1) == pytest.approx(5 / 3, rel=1e-13)
    assert warpfold.meanvar([1, 3], ddof=1) == (2, 2)
    assert warpfold.stats([np.inf, 0, -4]).absmax == 4
    out = np.zeros((2, 2), np.float32)[:, 0]
    assert warpfold.max(x, 1, out) is out
    assert out.tolist() == [2**24, 3]


@pytest.mark.parametrize(
    ("dtype", "result"),
    [("bfloat16", "bfloat16"), ("float8_e4m3fn", "float32"), ("float8_e5m2", "float32")],
)
def test_small_floats(dtype, result):
    total = warpfold.sum(np.ones(1000, getattr(ml_dtypes, dtype)))
    assert (total, total.dtype.name) == (1000, result)


def test_awkward_memory():
    x = sample("sum")
    records = np.zeros(x.shape, [("flag", "u1"), ("value", "f4")])
    records["value"] = x
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    broadcast = np.broadcast_to(x[0], x.shape)
    for view in (x.T, x[::-1, 1::2, ::-3], broadcast, x.astype(">f4"), records["value"], unaligned):
        dense = np.array(view, np.float32, order="C")
        np.testing.assert_array_equal(warpfold.sum(view, 1), warpfold.sum(dense, 1), strict=True)
        assert warpfold.argmax(view) == dense.argmax()


def test_empty_and_rank_zero():
    assert warpfold.sum(np.zeros((3, 0)), axis=1).tolist() == [0, 0, 0]
    assert warpfold.max(np.zeros((3, 0)), axis=0).shape == (0,)
    assert warpfold.l1(np.float32(-2)) == 2


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: warpfold.sum([1], axis=1), np.exceptions.AxisError, "axis 1 is out of bounds"),
        (lambda: warpfold.sum([1], axis=(0, -1)), ValueError, "twice"),
        (lambda: warpfold.sum([1], axis=0.5), TypeError, "integer"),
        (lambda: warpfold.max([]), ValueError, "no elements"),
        (lambda: warpfold.nanargmax([np.nan]), ValueError, "NaN"),
        (lambda: warpfold.max([1j]), TypeError, "complex128"),
        (lambda: warpfold.sum(np.zeros(1, ml_dtypes.int4)), TypeError, "support int4"),
        (lambda: warpfold.sum(np.zeros(1, "m8[s]")), TypeError, "support timedelta64"),
        (lambda: warpfold.sum(np.zeros(1, "f4,f4")), TypeError, "support void64"),
        (lambda: warpfold.sum(["a"]), TypeError, "does not support"),
        (lambda: warpfold.sum([1.5], dtype=int), TypeError, "cannot give"),
        (lambda: warpfold.sum([1], out=np.zeros(2)), ValueError, "out has shape"),
        (lambda: warpfold.sum([np.ma.masked_less([1, 2], 2)]), TypeError, "mask"),
        (lambda: warpfold.sum(np.broadcast_to(1.0, (2**50, 2)), 1), MemoryError, "allocate"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_the_gil_is_released():
    # With this switch interval, the other thread runs only when this one lets go by itself.
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: go.wait() and ran.append(True))
    x = np.ones(2**20, np.float32)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        assert any(warpfold.sum(x) and ran for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_threads_of_its_own():
    x = np.ones(2**22, np.float32)
    assert warpfold.sum(x) == x.size
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(warpfold.sum, [x]).get(timeout=60) == x.size


def test_the_stub_declares_every_function():
    stub = ast.parse(Path(warpfold.__file__).with_suffix(".pyi").read_text())
    declared = {line.target.id for line in stub.body if isinstance(line, ast.AnnAssign)}
    assert declared == {"__version__", *NAMES, *PAIR_NAMES, *RANK_NAMES}
    assert pickle.loads(pickle.dumps(warpfold.nansum)) is warpfold.nansum


def test_any_nonzero_byte_of_a_bool_is_true():
    mask = np.array([2, 255, 0], np.uint8).view(bool)
    assert warpfold.sum(mask) == 2
    assert warpfold.sum(np.tile(mask, 2**23)) == 2**24
    assert warpfold.argmax(mask) == 0
    assert warpfold.var(mask) == pytest.approx(2 / 9)
    assert warpfold.sum(mask[1, ...]) == 1


@pytest.mark.parametrize("name", ["any", "all", "count_nonzero", "min", "max"])
def test_bytes_viewed_as_bools_on_every_path(name):
    rng = np.random.default_rng(3)
    for shape in [(1, 1), (3, 5), (2, 1000), (1000, 2), (700, 700)]:
        # No two of the bytes share a bit, and the last choice makes `all` true.
        for choices in ([0, 2, 4, 128], [0] * 999 + [2], [1, 2, 4, 128]):
            raw = rng.choice(np.uint8(choices), shape)
            for axis in (None, 0, 1):
                ours, theirs = getattr(warpfold, name), getattr(np, name)
                assert (
                    ours(raw.view(bool), axis).tobytes()
                    == np.asarray(theirs(raw != 0, axis)).tobytes()
                )


class Variable:
    """Gives a masked array when it is read, as a netCDF4 variable does."""

    def __init__(self, mask):
        self.values = np.ma.array([1, 9e36, 3], mask=mask)

    def __array__(self, dtype=None, copy=None):
        return self.values


def test_a_mask_is_never_dropped():
    masked = Variable([False, True, False])
    nested = [masked, masked], [[masked.values]], ([1, 2, 3], masked.values), deque([masked.values])
    for holder in (masked, *nested):
        for options in ({}, {"initial": 1}):
            with pytest.raises(TypeError, match="mask"):
                warpfold.sum(holder, **options)
    assert warpfold.max(Variable(False)) == 9e36


def test_a_ddof_far_below_zero():
    for ddof in (-1e308, -1e300, -sys.float_info.max):
        variance = Fraction(2) / (3 - Fraction(ddof))
        for x in ([1, 2, 3], [1.0, 2.0, 3.0]):
            assert warpfold.var(x, ddof=ddof) == pytest.approx(float(variance), rel=1e-13, abs=0)
            deviation = float(variance * 4**500) ** 0.5 / 2**500
            assert warpfold.std(x, ddof=ddof) == pytest.approx(deviation, rel=1e-13, abs=0)


def test_out_must_be_an_array():
    with pytest.raises(TypeError, match="not list"):
        warpfold.sum(np.ones((2, 3)), 0, out=[0, 0, 0])
