"""Masks, weights and the functions of two inputs, in plain calls on every kind of array."""

import math
import pickle
import tracemalloc
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from libraries import LIBRARIES, load, need_cupy, need_torch
from reference import (
    NAMES,
    PAIR_NAMES,
    WEIGHTED_NAMES,
    assert_close,
    expected_of_pair,
    expected_where,
    of_pair,
    sample,
    second_sample,
)

import warpfold

inf, nan = math.inf, math.nan
NUMPY = SimpleNamespace(name="numpy", put=np.asarray, get=np.asarray)


@pytest.fixture(params=["numpy-cpu", *LIBRARIES])
def library(request):
    return NUMPY if request.param == "numpy-cpu" else load(request.param)


@pytest.mark.parametrize(("shape", "fill"), [((3, 7, 5), None), ((3, 1, 5), 1), ((7, 1), None)])
def test_every_function_with_a_mask(library, shape, fill):
    mask = np.random.default_rng(3).random(shape) < 0.7
    mask[0] = False
    for name in NAMES:
        x = abs(sample(name, (3, 7, 5))) if "logsum" in name else sample(name, (3, 7, 5))
        x[~np.broadcast_to(mask, x.shape)] = nan
        result = getattr(warpfold, name)(library.put(x), 1, where=library.put(mask), fill=fill)
        assert_close(result, expected_where(name, x, 1, mask, fill), library.get)


@pytest.mark.parametrize("name", WEIGHTED_NAMES + PAIR_NAMES)
def test_every_function_of_a_pair(library, name):
    x = sample(name, (3, 7, 5))
    for shape, axis in [(x.shape, 1), ((5,), -1), ((7, 1), (0, 1)), ((), None)]:
        y = second_sample(shape)
        result = of_pair(name, library.put(x), library.put(y), axis)
        assert_close(result, expected_of_pair(name, x, y, axis), library.get)


def test_both_inputs_broadcast(library):
    x, y = sample("sum", (4, 1, 5)), second_sample((2, 1, 3, 5))
    y[0, 0, 0, 0] = nan
    for name, options in [
        *((name, {}) for name in PAIR_NAMES),
        *(("nandistance", {"ord": order}) for order in (1, inf)),
    ]:
        result = of_pair(name, library.put(x), library.put(y), 3, **options)
        assert_close(result, expected_of_pair(name, x, y, 3, **options), library.get)


def test_hard_values(library):
    def f32(*values):
        return library.put(np.float32(values))

    rows, shown = f32([1, inf, 3, nan], [5, 1e30, 9, 0]), library.put(np.arange(4) % 2 == 0)
    for result, wanted in [
        (warpfold.mean(rows, 1, where=shown), [2, 7]),
        (warpfold.var(rows, 1, where=shown), [1, 4]),
        (warpfold.mean(f32(inf, 2, 5), weights=f32(0, 1, 2)), 4),
        (warpfold.nanmean(f32(nan, 2, 5), weights=f32(7, 1, 2)), 4),
        (warpfold.mean(f32(1, 2), weights=f32(1, -1)), nan),
        (warpfold.var(f32(1, 4), weights=f32(2, 1), ddof=1), 3),
        (warpfold.cosine(f32(1, 1, 4), f32(2**100, 2**100, 2**102)), 1),
        (warpfold.cosine(f32(1, 1), f32(0, 0)), nan),
        (warpfold.distance(f32(300000, 400000), f32(300003, 400004)), 5),
        (warpfold.dot(f32(4097, -4096), f32(4097, 4098)), 1),
        (warpfold.max(f32(), where=library.put(np.ones(0, bool))), nan),
    ]:
        np.testing.assert_array_equal(library.get(result), np.float32(wanted), strict=True)


def test_a_large_dot_is_correctly_rounded(library):
    rng = np.random.default_rng(4)
    a, b = rng.integers(-(2**23), 2**23, (2, 2**19))
    exact = sum(map(int, a * b))
    result = library.get(warpfold.dot(library.put(a.astype("f4")), library.put(b.astype("f4"))))
    assert abs(Fraction(float(result)) - exact) <= Fraction(float(np.spacing(abs(result)))) / 2


def test_a_second_input_in_host_memory(library):
    x = library.put(np.float32([[1, 2, 4], [8, 16, 32]]))
    backwards = np.array([3, 2, 1], ">f4")[::-1]
    assert library.get(warpfold.sum(x, 1, where=[True, False, True])).tolist() == [5, 40]
    assert library.get(warpfold.sum(x, where=True)) == 63
    assert library.get(warpfold.dot(x, backwards, 1)).tolist() == [17, 136]
    assert library.get(warpfold.sum(x, 0, weights=[[2], [0.5]])).tolist() == [6, 12, 24]
    if library.name != "foreign":
        assert library.get(warpfold.dot(backwards, x, 1)).tolist() == [17, 136]


def test_initial_and_integer_types(library):
    x = np.float32([[2**24, 1, nan], [nan, nan, nan]])
    if library.name == "foreign":
        pytest.skip("its conversions are NumPy's")
    mask, x = library.put(~np.isnan(x)), library.put(x)
    bytes_ = library.put(np.int8([[100, 100, 7], [1, 2, 3]]))
    for result, wanted in [
        (warpfold.sum(x, 1, where=mask, initial=1), np.float32([2**24 + 2, 1])),
        (warpfold.prod(x, 1, where=mask, initial=2), np.float32([2**25, 2])),
        (warpfold.max(x, 1, where=mask, initial=-inf), np.float32([2**24, -inf])),
        (warpfold.min(bytes_, 1, where=mask, initial=120), np.int8([100, 120])),
        (warpfold.sum(bytes_, 1, "i2", where=mask, initial=5), np.int16([205, 5])),
        (warpfold.sum(bytes_, 1, "i1", where=mask, fill=-1), np.int8([-56, -1])),
        (warpfold.mean(bytes_, 1, "i2", where=mask), np.int16([100, 0])),
        (warpfold.dot(bytes_, bytes_, 1, "i2"), np.int16([20049, 14])),
        (warpfold.sum(bytes_, 1, "f4", weights=bytes_), np.float32([20049, 14])),
    ]:
        np.testing.assert_array_equal(library.get(result), wanted, strict=True)


@pytest.mark.parametrize(
    ("first", "second", "result"),
    [
        ("f2", "f4", "f4"),
        ("f8", "f2", "f8"),
        ("f4", "?", "f4"),
        ("i4", "f4", "f8"),
        ("i1", "u1", "i8"),
    ],
)
def test_result_types(first, second, result):
    a, b = np.ones(3, first), np.ones(3, second)
    for total in warpfold.dot(a, b), warpfold.dot(b, a), warpfold.sum(a, weights=b):
        np.testing.assert_array_equal(total, np.array(3, result), strict=True)


def test_the_usual_arguments():
    a, out = np.full((2, 70_000), 1, "f2"), np.empty((2, 1), "f4")
    assert warpfold.dot(a, a[0], dim=1, keepdim=True, out=out) is out
    assert out.tolist() == [[70_000]] * 2
    assert warpfold.distance(a, -a, None, 1, "f8") == 280_000
    assert warpfold.argmax([5, 9, 5, 1], where=np.uint8([2, 0, 255, 1]), last_index=True) == 2
    stray = np.uint8([2, 0, 255]).view(bool)
    assert warpfold.sum([1, 2, 4], where=stray) == warpfold.sum([1, 2, 4], weights=stray) == 5


def test_nothing_as_large_as_the_input_is_made():
    x, row = np.ones((2048, 512), "f4"), np.ones(512, "f4")
    mask = x > 0
    tracemalloc.start()
    results = [
        warpfold.mean(x, where=mask),
        warpfold.max(x, where=mask, initial=0),
        warpfold.mean(x, weights=row),
        warpfold.cosine(row, x),
    ]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert results == [1] * 4 and peak < x.size // 4


def test_masked_arrays():
    x = np.ma.masked_invalid(np.float32([[1, nan, 3], [inf, nan, nan], [4, 5, 9]]))
    for name in NAMES:
        assert_close(getattr(warpfold, name)(x, 1), expected_where(name, x.data, 1, ~x.mask))
    assert warpfold.mean(x, 1, fill=-1).tolist() == [2, -1, 6]
    assert warpfold.sum(x, where=x > 3) == 18
    assert warpfold.sum(x, 1, where=[True, True, False], initial=1).tolist() == [2, 1, 10]
    assert warpfold.mean(np.ma.array([1, 3]), fill=0) == 2
    assert warpfold.mean(np.ma.array([1, 5]), weights=[3, 1]) == 2
    for call in [
        lambda: warpfold.mean(x, weights=[1, 2, 3]),
        lambda: warpfold.mean(x, 0, by=[0, 0, 1]),
        lambda: warpfold.dot(x, x.data),
        lambda: warpfold.dot(x.data, x),
        lambda: warpfold.many.sum([x]),
    ]:
        with pytest.raises(TypeError, match="masked array"):
            call()
    # A list has not taught the plain functions to overlook the mask.
    assert warpfold.sum(x) == 22


ONES, SHOWN = np.ones(3, "f4"), np.ones(3, bool)


@pytest.mark.parametrize(
    ("name", "keywords", "error", "message"),
    [
        ("sum", {"where": SHOWN, "weights": ONES}, ValueError, "where= with weights="),
        ("sum", {"where": SHOWN, "by": [0] * 3}, ValueError, "where= with by="),
        ("sum", {"weights": ONES, "offsets": [0, 3]}, ValueError, "weights= with offsets="),
        ("dot", {"b": ONES, "where": SHOWN}, ValueError, "dot with where="),
        ("cosine", {"b": ONES, "by": [0] * 3}, ValueError, "cosine with by="),
        ("sum", {"weights": ONES, "initial": 1}, ValueError, "initial= with weights="),
        ("max", {"where": SHOWN, "initial": 1, "fill": 0}, ValueError, "initial= with fill="),
        ("sum", {"weights": ONES, "fill": 0}, ValueError, "fill= needs where="),
        ("argmax", {"where": SHOWN, "fill": 0.5}, ValueError, "cannot hold"),
        ("max", {"weights": ONES}, ValueError, "max takes no weights"),
        ("sum", {"where": ONES}, ValueError, "a mask must hold bools"),
        ("sum", {"where": ONES, "initial": 2}, ValueError, "a mask must hold bools"),
        ("sum", {"where": SHOWN[:2]}, ValueError, r"a mask of shape \[2\]"),
        ("sum", {"weights": ONES[None, None]}, ValueError, r"weights of shape \[1, 1, 3\]"),
        ("dot", {"b": ONES[:2]}, ValueError, "cannot be broadcast together"),
        ("distance", {"b": ONES, "ord": 3}, ValueError, "ord must be 1, 2 or math.inf"),
        ("dot", {"b": ONES, "ord": 1}, TypeError, "unexpected keyword argument 'ord'"),
        ("sum", {"b": ONES}, TypeError, "unexpected keyword argument 'b'"),
        ("dot", {"b": None}, TypeError, "needs a second array"),
        ("dot", {"b": ONES, "dtype": "i4"}, TypeError, "i32"),
        ("dot", {"b": ONES * 1j}, TypeError, "b= of complex64"),
        ("meanvar", {"where": ONES * 1j}, TypeError, "where= of complex64"),
    ],
)
def test_errors(library, name, keywords, error, message):
    with pytest.raises(error, match=message):
        getattr(warpfold, name)(library.put(np.ones((2, 3), "f4")), axis=1, **keywords)


def test_complex_input_and_lists_take_no_second_input():
    with pytest.raises(TypeError, match="sum of complex64 is not supported with where="):
        warpfold.sum(ONES * 1j, where=SHOWN)
    with pytest.raises(TypeError, match="dot of complex64 is not supported"):
        warpfold.dot(ONES * 1j, ONES)
    with pytest.raises(TypeError, match="weights"):
        warpfold.many.sum([ONES], weights=[ONES])


def test_partials():
    x, y = sample("sum", (6, 4)), second_sample((6, 4))
    masked = np.ma.masked_where((y > 1) | (np.arange(4) == 2), x)
    for name, a, arrays, options in [
        ("mean", masked, {}, {"fill": -1}),
        ("sum", x, {"where": y > 1}, {}),
        ("sum", x, {"weights": y}, {}),
        ("distance", x, {"b": y}, {"ord": inf}),
    ]:
        first, second = (
            warpfold.Partial(name, a[rows], 0, **{k: v[rows] for k, v in arrays.items()}, **options)
            for rows in (np.s_[:2], np.s_[2:])
        )
        whole = getattr(warpfold, name)(a, axis=0, **arrays, **options)
        merged = first.merge(pickle.loads(pickle.dumps(second)))
        np.testing.assert_array_equal(merged.finish(), whole, strict=True)
    with pytest.raises(ValueError, match="differ in their mask"):
        warpfold.Partial("sum", x, where=y > 1).merge(warpfold.Partial("sum", x))


def test_a_bare_producer_on_a_gpu():
    torch = need_torch("cuda")

    def bare(a):
        return SimpleNamespace(__dlpack__=a.__dlpack__, __dlpack_device__=a.__dlpack_device__)

    x = torch.arange(4.0, device="cuda")
    assert torch.from_dlpack(warpfold.dot(bare(x), bare(x))).item() == 14
    low, high = map(torch.from_dlpack, warpfold.minmax(bare(x), where=bare(x > 1)))
    assert (low.item(), high.item()) == (2, 3)
    with pytest.raises(ValueError, match="on a GPU"):
        warpfold.dot(x.cpu(), x)


def test_a_cupy_graph_reads_the_second_input_at_each_launch():
    cupy = need_cupy()
    x, mask = cupy.arange(2**20, dtype="f4"), cupy.zeros(2**20, bool)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream() as stream:
        stream.begin_capture()
        results = warpfold.max(x, where=mask), warpfold.dot(x, mask)
        graph = stream.end_capture()
        for index in (7, 9):
            mask[index] = True
            graph.launch()
        assert list(map(float, results)) == [9, 16]
