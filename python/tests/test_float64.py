"""f64 results, against Python's own exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest

import warpfold


def rows():
    rng = np.random.default_rng(64)
    for length in (1, 2, 5, 17, 100, 5000):
        yield rng.standard_normal((20, length))
        yield np.sin(np.arange(length) * 2 * np.pi / length + rng.random((20, 1)))
        half = np.ldexp(rng.standard_normal((20, length)), rng.integers(-1074, 1000, (20, length)))
        yield np.hstack([half, np.ldexp(1.0, rng.integers(-1074, 0, (20, 3))), -half])


def test_a_sum_is_fsum_and_a_mean_is_rounded_once():
    assert warpfold.sum([2.0**200, 1, 2.0**-200, -(2.0**200), -1]) == 2.0**-200
    for x in rows():
        sums = [math.fsum(row) for row in x]
        means = [float(sum(map(Fraction, row)) / len(row)) for row in x[:3].tolist()]
        for view, axis in [(x, 1), (x.T.copy(), 0), (x[:, ::-1], 1)]:
            assert warpfold.sum(view, axis).tolist() == sums
            assert warpfold.mean(view, axis)[:3].tolist() == means
        assert warpfold.l1(x, 1).tolist() == [math.fsum(abs(row)) for row in x]


@pytest.mark.parametrize("small", [-5, -37, -50, -300, -700])
def test_logsumexp_keeps_small_terms(small):
    for x in ([0.0, small], [small, 0.0], [small] * 99 + [0.0]):
        wanted = math.log1p((len(x) - 1) * math.exp(small))
        assert warpfold.logsumexp(x) == pytest.approx(wanted, rel=1e-14, abs=0)
