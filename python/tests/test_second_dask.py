"""Masks, weights and the functions of two inputs, over Dask's chunks."""

import numpy as np
import pytest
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

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
lazy = pytest.importorskip("warpfold.dask")

CHUNKS = (2, (2, 0, 1, 4), 3)


@pytest.mark.parametrize("name", NAMES)
def test_every_function_with_a_mask(name):
    x, mask = abs(sample(name, (3, 7, 5))), second_sample((3, 7, 5)) > 0.8
    mask[0] = False
    for chunks, where, fill in [
        (CHUNKS, da.from_array(mask, 2), None),
        ((1, 7, 2), mask[:, :, :1], 1),
        (CHUNKS, mask[1], 1),
    ]:
        result = getattr(lazy, name)(da.from_array(x, chunks), 1, where=where, fill=fill)
        assert_close(dask.compute(result)[0], expected_where(name, x, 1, np.asarray(where), fill))


@pytest.mark.parametrize("name", WEIGHTED_NAMES + PAIR_NAMES)
def test_every_function_of_a_pair(name):
    x = sample(name, (3, 7, 5))
    for shape, axis in [(x.shape, 1), ((7, 1), (0, 1)), ((), None)]:
        y = second_sample(shape)
        for second in y, da.from_array(y, 2):
            result = of_pair(name, da.from_array(x, CHUNKS), second, axis, module=lazy)
            assert result.dtype == np.float32
            assert_close(result.compute(), expected_of_pair(name, x, y, axis))


def test_the_first_input_broadcasts_too():
    x, y = sample("sum", (4, 1, 5)), second_sample((2, 1, 6, 5))
    for axis in (-1, (0, 2)):
        result = lazy.distance(da.from_array(x, 2), da.from_array(y, 4), axis, ord=1)
        assert_close(result.compute(), expected_of_pair("distance", x, y, axis, ord=1))


def test_masked_chunks_initial_and_unknown_sizes():
    x = da.arange(10.0, chunks=3)
    masked, some = da.ma.masked_greater(x, 4), x[x > 6]
    assert lazy.mean(masked).compute() == 2
    assert lazy.sum(masked, where=masked > 2).compute() == 7
    assert lazy.sum(x, where=x > 7, initial=3).compute() == 20
    assert lazy.max(x, where=x > 70, initial=-1).compute() == -1
    assert lazy.dot(some, some).compute() == 194
    assert lazy.sum(some, where=some != 8).compute() == 16
    assert lazy.sum(some, weights=2).compute() == 48


def test_errors_come_before_any_work():
    x = da.ones((4, 4), chunks=2)
    for call, message in [
        (lambda: lazy.sum(x, where=x), "a mask must hold bools"),
        (lambda: lazy.sum(x, weights=[1, 2]), "cannot be broadcast"),
        (lambda: lazy.max(x, weights=x), "takes no weights"),
        (lambda: lazy.dot(x[x > 0], np.ones(16)), "compute_chunk_sizes"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
