"""Segments and groups, in plain calls on every kind of array."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from libraries import LIBRARIES, load, need_cupy, need_jax, need_torch
from reference import CUTS, NAMES, assert_close, expected_by, fields, placed, sample

import warpfold

nan = math.nan
NUMPY = SimpleNamespace(name="numpy", put=np.asarray, get=np.asarray)


@pytest.fixture(params=["numpy-cpu", *LIBRARIES])
def library(request):
    return NUMPY if request.param == "numpy-cpu" else load(request.param)


@pytest.mark.parametrize("cut", CUTS)
def test_every_function(library, cut):
    keywords, ids = CUTS[cut]
    for name in NAMES:
        x = sample(name, (3, 7, 5))
        x.flat[8] = x.flat[9]
        if name.startswith("nan") or name == "stats":
            x[1, 4, 2] = nan
        theirs, function = library.put(x), getattr(warpfold, name)
        for given, fill in [(keywords, None), (placed(keywords, library.put), 1)]:
            result = fields(function(theirs, 1, fill=fill, **given))
            assert_close(result, expected_by(name, x, 1, ids, 4, fill), library.get)
            assert all((type(f), f.device) == (type(theirs), theirs.device) for f in result)


def test_worked_examples(library):
    def call(name, values, **keywords):
        return library.get(getattr(warpfold, name)(library.put(np.float32(values)), **keywords))

    assert call("sum", [-3, -1, -7], offsets=[0, 2, 2, 3, 3]).tolist() == [-4, 0, -7, 0]
    np.testing.assert_equal(call("max", [-3, -1, -7], offsets=[0, 2, 2, 3, 3]), [-1, nan, -7, nan])
    assert call("sum", [1, 2, 4, 8, 16], by=[2, 0, 2, -1, 3], groups=3).tolist() == [2, 0, 5]
    assert call("sum", [2**24, 1, 1, -(2**24)], by=[0] * 4).tolist() == [2]
    assert call("nanargmax", [nan, 1], by=[0, 1]).tolist() == [-1, 1]
    # These ids must not wrap into range on their way to 32 bits.
    assert call("sum", [1, 2, 4], by=[2**32, 0, -(2**32)], groups=1).tolist() == [2]


def test_the_number_of_groups_is_the_greatest_id_plus_one(library):
    for ids, wanted in [([2, -5, 0], [4, 0, 1]), ([-2, -2, -3], []), ([], [])]:
        x = library.put(np.float32([1, 2, 4][: len(ids)]))
        for by in (ids, library.put(np.int32(ids))):
            assert library.get(warpfold.sum(x, by=by)).tolist() == wanted


def test_indices_of_any_type_and_layout(library):
    x, ids = library.put(np.float32([1, 2, 4])), np.array([1, 9, 0, 9, 1, 9])
    for dtype in "bhilBHIL":
        typed = ids.astype(dtype)
        given = [typed[::2], typed[4::-2], typed.astype(typed.dtype.newbyteorder())[::2]]
        for by in [*given, library.put(typed)[::2]]:
            assert library.get(warpfold.sum(x, by=by)).tolist() == [2, 5]


def test_other_arguments(library):
    x = np.float32([[5, 1, 5, 2], [0, 0, 0, 8]])
    theirs, by = library.put(x), {"by": [0, 0, 0, 2]}

    def get(result):
        return library.get(result).tolist()

    assert get(warpfold.argmax(theirs, dim=-1, last_index=True, **by)) == [[2, -1, 3]] * 2
    assert get(warpfold.var(theirs, 1, ddof=1, offsets=[0, 2, 4], groups=2)) == [[8, 4.5], [0, 32]]
    assert get(warpfold.sum(theirs, 1, keepdims=True, **by)) == [[11, 0, 2], [0, 0, 8]]
    assert library.get(warpfold.l2(theirs, 1, "f2", **by)).dtype == np.float16
    assert get(warpfold.sum(theirs, 1, by=None, offsets=None, groups=None, fill=None)) == [13, 8]
    assert get(warpfold.sum(theirs, 1, offsets=[2])) == [[], []]


def test_integers(library):
    x, by = library.put(np.uint8([200, 100, 7])), {"by": [0, 0, 2]}
    for result, wanted in [
        (warpfold.min(x, **by), np.uint8([100, 255, 7])),
        (warpfold.max(x, fill=np.float32(3), **by), np.uint8([200, 3, 7])),
        (warpfold.sum(x, dtype="i1", fill=-1, **by), np.int8([44, -1, 7])),
        (warpfold.sum(x, dtype="f4", fill=nan, **by), np.float32([300, nan, 7])),
        (warpfold.mean(x, dtype="i2", fill=-9, **by), np.int16([150, -9, 7])),
        (warpfold.mean(x, dtype="i4", **by), np.int32([150, 0, 7])),
    ]:
        np.testing.assert_array_equal(library.get(result), wanted, strict=True)


def test_out_and_the_widest_fills():
    out = np.empty(2, np.float32)
    assert warpfold.sum(np.ones(70_000, "f2"), out=out, offsets=[0, 0, 70_000]) is out
    assert out.tolist() == [0, 70_000]
    assert warpfold.max(np.uint64([1]), by=[1], fill=2**64 - 1).tolist() == [2**64 - 1, 1]
    assert warpfold.max(np.int64([1]), by=[1], fill=1 - 2**63).tolist() == [1 - 2**63, 1]


def test_a_large_job_has_the_bits_of_plain_calls_in_any_order(library):
    rng = np.random.default_rng(2)
    x = np.ldexp(rng.standard_normal(2**19, np.float32), rng.integers(-30, 30, 2**19))
    ids = np.minimum(rng.zipf(1.5, len(x)), 40).astype("i4")
    wanted = np.array([warpfold.sum(x[ids == group]) for group in range(41)])
    for order in (np.arange(len(x)), rng.permutation(len(x))):
        result = warpfold.sum(library.put(x[order]), by=library.put(ids[order]))
        np.testing.assert_array_equal(library.get(result), wanted, strict=True)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"by": [0] * 3, "offsets": [0, 3]}, ValueError, "by= and offsets="),
        ({"groups": 2}, ValueError, "groups= needs"),
        ({"fill": 0}, ValueError, "fill= needs"),
        ({"by": [0] * 3, "initial": 0}, ValueError, "initial="),
        ({"bye": [0] * 3}, TypeError, "unexpected keyword argument 'bye'"),
        ({"by": [0] * 3, "groups": -1}, ValueError, "negative"),
        ({"by": [0] * 3, "groups": 2**70}, ValueError, "the limit is 4294967293"),
        ({"by": [0, 0, 2**40]}, ValueError, "the limit is 4294967293"),
        ({"by": [0] * 3, "fill": -(2**63) - 1}, ValueError, "must fit in 64 bits"),
        ({"by": [0] * 3, "groups": 1.5}, TypeError, "groups must be an integer"),
        ({"by": [0] * 3, "fill": "0"}, TypeError, "fill must be"),
        ({"by": [0] * 3, "fill": 0.5}, ValueError, "cannot hold the fill 0.5"),
        ({"by": [0] * 3, "fill": 128, "dtype": "i1"}, ValueError, "cannot hold the fill 128"),
        ({"by": [0] * 2}, ValueError, "ids number 2, but axis 1 has length 3"),
        ({"by": [0.0] * 3}, ValueError, "must be integers"),
        ({"by": [[0] * 3]}, ValueError, "must be a vector"),
        ({"by": 0}, ValueError, "must be a vector"),
        ({"by": [0] * 3, "axis": None}, ValueError, "exactly one axis"),
        ({"offsets": []}, ValueError, "n segments need n \\+ 1"),
        ({"offsets": [0, 2, 1]}, ValueError, "must not fall"),
        ({"offsets": [0, 4]}, ValueError, "outside an axis of length 3"),
        ({"offsets": [0, 3], "groups": 2}, ValueError, "1 segments, not 2"),
    ],
)
def test_errors(library, keywords, error, message):
    with pytest.raises(error, match=message):
        warpfold.sum(library.put(np.ones((2, 3), "i4")), **{"axis": 1, **keywords})


def test_indices_of_another_library_in_host_memory():
    torch, jax = need_torch("cpu"), need_jax("cpu")
    ids = jax.device_put(np.int32([1, 0]), jax.devices("cpu")[0])
    assert warpfold.sum(torch.tensor([1, 2]), by=ids).tolist() == [2, 1]
    assert warpfold.sum([1, 2], by=torch.tensor([1, 0])).tolist() == [2, 1]


def test_arrow_arrays_that_dlpack_cannot_describe():
    arrow = pytest.importorskip("pyarrow").array
    assert warpfold.nansum(arrow([1.0, None, 4.0]), by=arrow([1, 1, 0])).tolist() == [4, 1]
    assert warpfold.many.sum([arrow([True]), arrow([True, False])]) == 2


def test_where_the_indices_of_a_cuda_tensor_may_lie():
    torch = need_torch("cuda")
    x, offsets = torch.ones(3, device="cuda"), torch.tensor([0, 1, 9])
    assert warpfold.sum(x, offsets=offsets.cuda()).tolist() == [1, 2]
    assert warpfold.sum(x, offsets=offsets[:2]).tolist() == [1]
    with pytest.raises(ValueError, match="outside an axis"):
        warpfold.sum(x, offsets=offsets)
    with pytest.raises(ValueError, match="on a GPU"):
        warpfold.sum(x.cpu(), offsets=offsets.cuda())


def test_a_cuda_graph_of_pytorch_follows_new_ids():
    torch = need_torch("cuda")
    x, graph = torch.ones(100_000, 3, device="cuda"), torch.cuda.CUDAGraph()
    ids = torch.zeros(len(x), dtype=torch.int32, device="cuda")
    with torch.cuda.graph(graph):
        totals = warpfold.sum(x, 0, by=ids, groups=2)
        with pytest.raises(ValueError, match="needs groups="):
            warpfold.sum(x, 0, by=ids)
    for moved in (10, 30):
        ids[:moved] = 1
        graph.replay()
        assert totals.tolist() == [[len(x) - moved] * 3, [moved] * 3]


def test_a_cuda_graph_of_cupy_follows_new_offsets():
    cupy = need_cupy()
    x, offsets = cupy.ones(100_000, "f4"), cupy.array([0, 0, 100_000])
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream() as stream:
        stream.begin_capture()
        totals = warpfold.sum(x, offsets=offsets)
        graph = stream.end_capture()
        for middle in (10, 30):
            offsets[1] = middle
            graph.launch()
            assert totals.tolist() == [middle, len(x) - middle]
