"""Derivatives of calls with a second input, in PyTorch and JAX."""

import math

import numpy as np
import pytest
from reference import (
    FLOAT_NAMES,
    PAIR_NAMES,
    WEIGHTED_NAMES,
    expected_of_pair,
    expected_where,
    fields,
    of_pair,
    sample,
    second_sample,
)
from test_gradients import in_jax, in_torch

import warpfold

inf, nan = math.inf, math.nan


@pytest.fixture(params=["torch-cpu", "jax-cpu", "torch-cuda", "jax-cuda"])
def derive(request):
    """`derive(modes, f, x, y)` applies transforms to `f`, innermost first. Each mode is the name of
    one, and the index of an argument."""
    name, device = request.param.split("-")
    func, run = {"torch": in_torch, "jax": in_jax}[name](device)

    def derive(modes, function, *arrays):
        for mode, index in modes:
            function = getattr(func, mode)(function, index)
        return run(lambda f, *arrays: f(*arrays), function, *arrays)

    return derive


def differences(function, arrays, index, step=2.0**-16):
    """The Jacobian against one of the `arrays`, in extended precision."""
    arrays, columns = [a.astype(np.longdouble) for a in arrays], []
    for unit in np.eye(arrays[index].size).reshape(-1, *arrays[index].shape):
        up, down = (
            function(*arrays[:index], arrays[index] + sign * step * unit, *arrays[index + 1 :])
            for sign in (1, -1)
        )
        columns.append((up - down) / (2 * step))
    return np.stack(columns, -1).reshape(columns[0].shape + arrays[index].shape)


def assert_near(actual, wanted):
    np.testing.assert_allclose(actual, np.asarray(wanted, "f8"), rtol=2e-4, atol=2e-5)


@pytest.mark.parametrize("name", FLOAT_NAMES)
def test_a_mask_hides_nans_from_the_gradient(derive, name):
    mask = np.array([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 1, 0]], bool)
    x = np.where(mask, second_sample((3, 4)), np.float32([nan, inf, nan, -inf]))
    wanted = differences(lambda x: sum(expected_where(name, x, 1, mask, 0)[:6]), [x], 0)

    def function(x, mask):
        return sum(fields(getattr(warpfold, name)(x, 1, where=mask, fill=0))[:6])

    for mode in ("jacrev", "jacfwd"):
        slopes = derive([(mode, 0)], function, x, mask)
        assert_near(slopes, wanted)
        assert not slopes[:, ~mask].any()


CASES = [(name, {}) for name in WEIGHTED_NAMES + PAIR_NAMES]
CASES += [("std", {"ddof": 0.5}), ("distance", {"ord": 1}), ("nandistance", {"ord": inf})]


@pytest.mark.parametrize(("name", "options"), CASES, ids=str)
def test_both_inputs_have_derivatives(derive, name, options):
    x, y = sample(name, (3, 4)), second_sample(4)
    # A weight of zero still has a derivative.
    y[1] = 0
    if name in PAIR_NAMES:
        x, y = x[:, None], np.stack([y, y[::-1] + 0.5])

    def reference(x, y):
        return expected_of_pair(name, x, y, -1, **options)

    def function(x, y):
        return of_pair(name, x, y, -1, **options)

    for index in (0, 1):
        wanted = differences(reference, [x, y], index)
        for mode in ("jacrev", "jacfwd"):
            assert_near(derive([(mode, index)], function, x, y), wanted)
    mixed = differences(lambda *both: differences(reference, both, 0), [x, y], 1)
    assert_near(derive([("jacrev", 0), ("jacrev", 1)], function, x, y), mixed)


BIG, SMALL = 2.0**100, 2.0**-100


@pytest.mark.parametrize(
    ("name", "options", "x", "y", "of_x", "of_y"),
    [
        ("mean", {}, [inf, nan, 2, 5], [0, 0, 1, 2], [0, 0, 1 / 3, 2 / 3], [0, 0, -2 / 3, 1 / 3]),
        ("nansum", {}, [nan, 2], [7, 3], [0, 3], [0, 2]),
        ("mean", {}, [1, 2], [1, -1], [0, 0], [0, 0]),
        ("var", {}, [1, BIG], [0, 0], [0, 0], [0, 0]),
        ("var", {}, [0, 0, 4], [1, 1, 0], [0, 0, 0], [0, 0, 8]),
        ("std", {}, [-SMALL, SMALL], [1, 1], [-0.5, 0.5], [0, 0]),
        ("var", {}, [3e38, 1, 3], [0, 1, 1], [0, -1, 1], [inf, 0, 0]),
        ("var", {"ddof": 2}, [1, 3], [1, 1], [0, 0], [0, 0]),
        ("std", {}, [4, 4, 9], [1, 2, 0], [0, 0, 0], [0, 0, 0]),
        ("std", {}, [-BIG, BIG], [1, 1], [-0.5, 0.5], [0, 0]),
        ("logsumexp", {}, [2**30, 2**30, 2**31], [1, 3, 0], [0.25, 0.75, 0], [0.25, 0.25, inf]),
        ("logsumexp", {}, [inf, 0, inf], [1, 1, 3], [0.25, 0, 0.75], [0.25, 0, 0.25]),
        ("logsumexp", {}, [-inf, 1], [1, 0], [0, 0], [0, 0]),
        ("nandot", {}, [nan, 2, 3], [5, nan, 7], [0, 0, 7], [0, 0, 3]),
        ("cosine", {}, [0, 0], [1, 2], [0, 0], [0, 0]),
        ("cosine", {}, [SMALL, 0], [0, BIG], [0, BIG], [SMALL, 0]),
        ("distance", {}, [1, 2], [1, 2], [0, 0], [0, 0]),
        ("distance", {}, [3e38, 0], [-3e38, 0], [1, 0], [-1, 0]),
        ("distance", {}, [3 * SMALL, 0], [0, 4 * SMALL], [0.6, -0.8], [-0.6, 0.8]),
        ("distance", {"ord": 1}, [1, 2, 3], [2, 2, 2], [-1, 0, 1], [1, 0, -1]),
        ("distance", {"ord": inf}, [1, 2, 3], [2, 2, 2], [-0.5, 0, 0.5], [0.5, 0, -0.5]),
        ("dot", {}, [], [2], [], [0]),
    ],
)
def test_special_points(derive, name, options, x, y, of_x, of_y):
    def function(x, y):
        return of_pair(name, x, y, **options)

    arrays = np.float32(x), np.float32(y)
    for index, wanted in enumerate([of_x, of_y]):
        np.testing.assert_allclose(derive([("grad", index)], function, *arrays), wanted, rtol=1e-6)
    if x:
        np.testing.assert_allclose(derive([("jacfwd", 0)], function, *arrays), of_x, rtol=1e-6)


def test_inputs_of_two_types(derive):
    halves, integers = np.float16([[1, 2], [3, 5]]), np.int8([3, 1])
    slopes = derive([("grad", 0)], warpfold.dot, halves, integers)
    np.testing.assert_array_equal(slopes, np.float16([[3, 1], [3, 1]]), strict=True)
    slopes = derive([("grad", 1)], lambda x, w: warpfold.mean(x, weights=w), integers, halves[0])
    np.testing.assert_allclose(slopes, [4 / 9, -2 / 9], rtol=1e-3)
