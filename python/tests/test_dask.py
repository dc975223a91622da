"""warpfold.dask, on Dask's threads and on a cluster of two worker processes."""

import dask
import dask.array as da
import ml_dtypes
import numpy as np
import pytest
from distributed import Client, LocalCluster
from reference import CUTS, NAMES, assert_close, expected, expected_by, fields, sample

import warpfold
import warpfold.dask

SAME_BITS = ["sum", "mean", "l1", "l2", "sumsq", "min", "max", "argmin", "argmax", "nansum"]


@pytest.mark.parametrize("name", NAMES)
def test_every_function(name):
    x = sample(name)
    split = ((1, 0, 3, 2), 2, 3)
    for chunks, axis, keepdims in [
        (split, None, False),
        (split, -1, True),
        (split, 1, False),
        (-1, None, False),
        ((2, -1, 3), 1, False),
    ]:
        chunked = da.from_array(x, chunks=chunks)
        lazy = fields(getattr(warpfold.dask, name)(chunked, axis=axis, keepdims=keepdims))
        results = dask.compute(*lazy)
        assert_close(results, fields(expected(name, x, axis=axis, keepdims=keepdims)))
        assert [(r.shape, r.dtype) for r in results] == [(r.shape, r.dtype) for r in lazy]


def test_options_and_edges():
    x = da.from_array(np.array([[1, 7], [7, 5]]), chunks=1)
    assert warpfold.dask.argmax(x, axis=(0, 1), last_index=True).compute() == 2
    assert warpfold.dask.var(x, ddof=1).compute() == 8
    assert warpfold.dask.sum(x, axis=()).compute().tolist() == [[1, 7], [7, 5]]
    assert warpfold.dask.l1(x[1, 1]).compute() == 5
    assert warpfold.dask.sum(x[:, :0], axis=1).compute().tolist() == [0, 0]
    assert warpfold.dask.sum(da.ones(1000, chunks=300, dtype=ml_dtypes.bfloat16)).compute() == 1000
    # Requests that differ in one option must not share a key in the graph.
    assert dask.compute(warpfold.dask.var(x), warpfold.dask.var(x, ddof=2)) == (6, 12)


@pytest.mark.parametrize("name", [name for name in NAMES if "arg" not in name])
def test_unknown_chunk_sizes(name):
    x = sample(name).reshape(30, 7)
    chunked, rows = da.from_array(x, chunks=(4, 3)), np.arange(30) > 9
    picked = chunked[da.from_array(rows, chunks=4)]
    for axis in (None, 0, 1):
        results = dask.compute(*fields(getattr(warpfold.dask, name)(picked, axis=axis)))
        assert_close(results, fields(expected(name, x[rows], axis=axis)))


def test_a_selection():
    x = da.arange(12, chunks=3)
    assert warpfold.dask.max(x[x > 7]).compute() == 11
    assert warpfold.dask.max(x[x > 99], initial=-1).compute() == -1
    assert warpfold.dask.sum(x[x > 9], dtype="f4", initial=0.5).compute() == 21.5
    with pytest.raises(ValueError, match="no elements"):
        warpfold.dask.max(x[x > 99]).compute()
    # An index needs the sizes of the reduced axes alone.
    table = x.reshape(4, 3).rechunk((2, 2))
    assert warpfold.dask.argmax(table[table[:, 0] > 3], axis=1).compute().tolist() == [2, 2]


def test_errors():
    x = da.ones((4, 4), chunks=2)
    with pytest.raises(np.exceptions.AxisError):
        warpfold.dask.sum(x, axis=2)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        warpfold.dask.argmax(x[x > 0])
    with pytest.raises(ValueError, match="no elements"):
        warpfold.dask.max(x[:0]).compute()
    with pytest.raises(TypeError, match="declared as int64"):
        warpfold.dask.sum(x.map_blocks(np.sqrt, dtype=np.int64)).compute()
    with pytest.raises(TypeError, match="mask"):
        warpfold.dask.sum(da.ma.masked_less(x, 0), weights=x)
    with pytest.raises(TypeError, match="use warpfold.dask"):
        warpfold.sum(x)


@pytest.mark.parametrize("name", NAMES)
def test_every_function_of_groups(name):
    x = sample(name, (2, 7, 9))
    for (keywords, ids), chunks, fill in [
        (CUTS["ids"], (1, (2, 0, 1, 4), 5), None),
        (CUTS["offsets"], (2, 2, 9), 1),
        (CUTS["ids"], (1, 7, 4), 1),
    ]:
        lazy = getattr(warpfold.dask, name)(da.from_array(x, chunks), 1, fill=fill, **keywords)
        results = dask.compute(*fields(lazy))
        assert_close(results, expected_by(name, x, 1, ids, 4, fill))
        assert [(r.shape, r.dtype) for r in results] == [(r.shape, r.dtype) for r in fields(lazy)]


def test_ids_and_offsets_that_are_dask_arrays():
    x = da.arange(12, chunks=5)
    ids, offsets = da.arange(12, chunks=4) % 3, da.arange(0, 13, 6, chunks=1)
    results = dask.compute(
        warpfold.dask.sum(x, by=ids),
        warpfold.dask.sum(x, by=ids + 1, groups=3),
        warpfold.dask.sum(x, by=ids - 3),
        warpfold.dask.sum(x, dtype="i1", by=ids, groups=4, fill=-1),
        warpfold.dask.sum(x, dtype="i1", by=ids, groups=4, fill=-2),
        warpfold.dask.sum(x, offsets=offsets),
        warpfold.dask.argmax(x // 6, by=ids, last_index=True),
        warpfold.dask.sum(x[x > 7], by=x[x > 7] % 2),
    )
    assert [result.tolist() for result in results] == [
        [18, 22, 26],
        [0, 18, 22],
        [],
        [18, 22, 26, -1],
        [18, 22, 26, -2],
        [15, 51],
        [9, 10, 11],
        [18, 20],
    ]
    for a, keywords, message in [
        (x, {"by": ids[1:]}, "ids number 11"),
        (x, {"by": ids / 2}, "must be integers"),
        (x, {"offsets": offsets[::-1]}, "must not fall"),
        (x, {"by": ids, "fill": 0.5}, "cannot hold"),
        (x[x > 7], {"offsets": [0, 1]}, "compute_chunk_sizes"),
    ]:
        with pytest.raises(ValueError, match=message):
            warpfold.dask.sum(a, **keywords)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bits_do_not_depend_on_chunks_or_workers(dtype):
    rng = np.random.default_rng(3)
    half = np.ldexp(rng.standard_normal((30, 50)), rng.integers(-50, 50, (30, 50)))
    # Large terms that cancel, and ties for the arg ops, in different chunks.
    x = np.vstack([half, rng.standard_normal((4, 50)), -half, half[:1]]).astype(dtype)
    ids = np.r_[np.arange(30) % 4, 0, 1, 1, 2, np.arange(30) % 4, 3]
    cuts = [{"axis": 0, "by": ids, "groups": 5}, {"axis": 0, "offsets": [0, 64, 65]}]
    requests = [(name, {"axis": axis}) for name in SAME_BITS for axis in (None, 0)]
    requests += [("sum", cuts[0]), ("mean", cuts[1]), ("argmax", cuts[0])]
    wanted = [getattr(warpfold, name)(x, **cut).tobytes() for name, cut in requests]
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        ) as cluster,
        Client(cluster) as client,
    ):
        workers = list(client.scheduler_info()["workers"])
        assert len(workers) == 2
        for chunks, allowed in [((65, 50), workers), ((9, 17), workers), ((1, 50), workers[:1])]:
            chunked = da.from_array(x, chunks=chunks)
            lazy = [getattr(warpfold.dask, name)(chunked, **cut) for name, cut in requests]
            results = client.compute(lazy, workers=allowed, sync=True)
            assert [result.tobytes() for result in results] == wanted
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
