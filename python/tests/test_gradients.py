"""The values of derivatives, which PyTorch and JAX get from the same rules."""

import math
from functools import partial
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from libraries import need_jax, need_torch
from reference import CUTS, FLOAT_NAMES, expected, expected_by, fields, sample, smooth_sample

import warpfold

inf, nan = math.inf, math.nan
BF16 = ml_dtypes.bfloat16


def in_torch(device):
    torch = need_torch(device)

    def run(transform, function, *arrays):
        tensors = [
            torch.tensor(x.astype("f8"), device=device).to(getattr(torch, x.dtype.name))
            for x in arrays
        ]
        result = transform(function, *tensors)
        return result.double().cpu().numpy().astype(str(result.dtype).removeprefix("torch."))

    return torch.func, run


def in_jax(device):
    jax = need_jax(device)

    def run(transform, function, *arrays):
        with jax.default_device(jax.devices(device)[0]):
            return np.asarray(jax.jit(partial(transform, function))(*arrays))

    return jax, run


@pytest.fixture(params=["torch-cpu", "jax-cpu", "torch-cuda", "jax-cuda"])
def take(request):
    """Takes derivatives of a function at a NumPy array."""
    name, device = request.param.split("-")
    func, run = {"torch": in_torch, "jax": in_jax}[name](device)
    return SimpleNamespace(
        gradient=partial(run, lambda f, x: func.grad(f)(x)),
        forward=partial(run, lambda f, x: func.jacfwd(f)(x)),
        pulled=partial(run, lambda f, x, gradient: func.vjp(f, x)[1](gradient)[0]),
        pushed=partial(run, lambda f, x, tangent: func.jvp(f, (x,), (tangent,))[1]),
        hessians=[
            partial(run, lambda f, x, outer=outer, inner=inner: outer(inner(f))(x))
            for outer in (func.jacfwd, func.jacrev)
            for inner in (func.jacfwd, func.jacrev)
        ],
    )


def differences(function, x):
    """The gradient by central differences, in extended precision."""
    x, step = x.astype(np.longdouble), np.longdouble(2) ** -24
    nudges = np.eye(x.size).reshape(-1, *x.shape) * step
    changes = [function(x + nudge) - function(x - nudge) for nudge in nudges]
    return (np.reshape(changes, x.shape) / (2 * step)).astype("f8")


def mixed(result):
    """One number that depends on each output of each field in its own way."""
    parts = [part for field in fields(result)[:6] for part in field.reshape(-1)]
    return sum(part * (1 + index / 4) for index, part in enumerate(parts))


@pytest.mark.parametrize("name", FLOAT_NAMES)
def test_every_function_in_both_modes(take, name):
    x = sample(name, (3, 2, 4))
    wanted = differences(lambda x: mixed(expected(name, x, axis=(2, 0))), x)
    for mode in (take.gradient, take.forward):
        actual = mode(lambda x: mixed(getattr(warpfold, name)(x, axis=(2, 0))), x)
        np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=1e-6)


ROOT_HALF = math.sqrt(0.5)
HARD_POINTS = [
    ("l2", [0, 0], [0, 0]),
    ("l2", [3 * 2.0**-100, 4 * 2.0**-100], [0.6, 0.8]),
    ("l2", [3e38, -3e38], [ROOT_HALF, -ROOT_HALF]),
    ("l2", [2.0**43, 2.0**-70], [1, 2.0**-113]),
    ("var", [2**27, -(2**27), 1, 7], [2**26, -(2**26), -0.5, 2.5]),
    ("std", [4, 4, 4], [0, 0, 0]),
    ("std", [0.1] * 7, [0] * 7),
    ("std", [2.0**-120, 3 * 2.0**-120], [-0.5, 0.5]),
    ("std", [3e38, -3e38, -3e38], np.array([2, -1, -1]) / math.sqrt(18)),
    # The mean is not a float.
    ("std", [2**24, 2**24 + 2], [-0.5, 0.5]),
    ("var", [2**24, 2**24 + 2], [-1, 1]),
    ("var", [3e38, -3e38, -3e38], np.array([8, -4, -4]) / 3 * 1e38),
    ("logsumexp", [-inf, 2], [0, 1]),
    ("logsumexp", [2**30, 2**30], [0.5, 0.5]),
    ("logsumexp", [-inf, -inf], [0, 0]),
    ("logsumexp", [-inf, np.finfo("f4").min], [0, 1]),
    ("logsumexp", [inf, 2, inf], [0.5, 0, 0.5]),
    ("logsumexp", [nan, 2], [nan, nan]),
    ("logsum", [2**60, 4, -(2**60)], [0.25] * 3),
    ("logsum", [1, -1], [0, 0]),
    ("max", [7, 2, 7], [0.5, 0, 0.5]),
    ("max", [-inf, -inf], [0.5, 0.5]),
    ("max", [7, nan], [0, 1]),
    ("min", [0.0, 1, -0.0], [0.5, 0, 0.5]),
    ("absmax", [-7, 2, 7], [-0.5, 0, 0.5]),
    ("absmax", [0, 0], [0, 0]),
    ("l1", [-2, 0, 3, nan], [-1, 0, 1, nan]),
    ("prod", [2, 0, 5], [0, 10, 0]),
    ("prod", [0, 3, 0], [0, 0, 0]),
    ("prod", [0, 2.0**100, 2.0**100], [inf, 0, 0]),
    ("prod", [inf, 2], [2, inf]),
    ("prod", [2.0**-100, -(2.0**-90)], [-(2.0**-90), 2.0**-100]),
    ("prod", [2.0**100, 2.0**90, 2], [2.0**91, 2.0**101, inf]),
    ("prod", [2.0**100] * 2 + [2.0**-100] * 2, [2.0**-100] * 2 + [2.0**100] * 2),
    ("nanmax", [-3, nan, 0], [0, 0, 1]),
    ("nanprod", [2, nan, 0], [0, 0, 2]),
    ("nanmean", [1, nan, 3], [0.5, 0, 0.5]),
    ("nanstd", [4, nan, 4], [0, 0, 0]),
    ("nanlogsumexp", [nan, -inf], [0, 0]),
]


@pytest.mark.parametrize(("name", "x", "wanted"), HARD_POINTS)
def test_hard_points(take, name, x, wanted):
    function, x = getattr(warpfold, name), np.float32(x)
    np.testing.assert_allclose(take.gradient(function, x), wanted, rtol=3e-7)
    # As a row of a matrix. In the forward mode, one slope that is not finite spoils the others.
    mode = take.forward if np.isfinite(wanted).all() else take.gradient
    np.testing.assert_allclose(mode(lambda x: function(x[None], 1)[0], x), wanted, rtol=3e-7)


@pytest.mark.parametrize(
    ("name", "x", "wanted"),
    [
        ("prod", [2, 0, 5], [[0, 5, 0], [5, 0, 2], [0, 2, 0]]),
        ("prod", [0, 3, 0], [[0, 0, 3], [0, 0, 0], [3, 0, 0]]),
        ("l2", [3, 4], np.array([[16, -12], [-12, 9]]) / 125),
        ("l2", [0, 0], 0),
        ("std", [4, 4], 0),
        ("logsumexp", [-inf, -inf], 0),
        ("logsumexp", [1, -inf, 1], np.array([[1, 0, -1], [0, 0, 0], [-1, 0, 1]]) / 4),
        ("nanvar", [1, nan, 2], np.array([[1, 0, -1], [0, 0, 0], [-1, 0, 1]]) / 2),
        ("nanstd", [nan, nan], 0),
    ],
)
def test_second_derivatives_in_every_order_of_modes(take, name, x, wanted):
    for hessian in take.hessians:
        actual = hessian(getattr(warpfold, name), np.float32(x))
        np.testing.assert_allclose(actual, wanted, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("name", [name for name in FLOAT_NAMES if name.startswith("nan")])
def test_a_skipped_element_neither_gets_nor_gives_a_nan(take, name):
    def function(x):
        return fields(getattr(warpfold, name)(x, 1))[-1]

    x = np.float32([[nan, nan, nan], [1, nan, 3]])
    assert take.pulled(function, x, np.float32([nan, inf]))[np.isnan(x)].tolist() == [0] * 4
    assert take.pushed(function, x, x * 0).tolist() == [0, 0]


def test_a_slope_out_of_range_may_give_a_gradient_in_it(take):
    pulled = take.pulled(warpfold.sumsq, np.float32([2.0**127, 1]), np.float32(0.25))
    assert pulled.tolist() == [2.0**126, 0.5]


def test_fields_have_their_own_gradients(take):
    x = np.float32([1, inf, 3, nan])
    assert take.gradient(lambda x: warpfold.meanvar(x)[0], x).tolist() == [0.25] * 4
    of_std = take.gradient(lambda x: warpfold.stats(x).std, x)
    np.testing.assert_allclose(of_std, [-0.5, 0, 0.5, 0], rtol=3e-7)
    assert take.forward(lambda x: warpfold.stats(x).nan, x).tolist() == [0] * 4


@pytest.mark.parametrize(
    ("name", "options", "wanted"),
    [
        ("sum", {"initial": 3}, [1, 1, 1]),
        ("prod", {"initial": 3}, [24, 12, 6]),
        ("max", {"initial": 3}, [0, 0, 1]),
        ("max", {"initial": 4}, [0, 0, 0.5]),
        ("nanmin", {"initial": 0}, [0, 0, 0]),
        ("var", {"ddof": 1}, [-4 / 3, -1 / 3, 5 / 3]),
        ("var", {"ddof": 3}, [0, 0, 0]),
        ("std", {"ddof": 4}, [0, 0, 0]),
        ("var", {"ddof": 1, "by": [0, 1, 0], "groups": 2}, [-3, 0, 3]),
        ("sumsq", {"dtype": "float16"}, [2, 4, 8]),
        ("logsumexp", {"axis": ()}, [1, 1, 1]),
        ("l2", {"axis": (), "keepdims": True}, [1, 1, 1]),
    ],
)
def test_arguments(take, name, options, wanted):
    for mode in (take.gradient, take.forward):
        actual = mode(lambda x: getattr(warpfold, name)(x, **options).sum(), np.float32([1, 2, 4]))
        np.testing.assert_allclose(actual, wanted, rtol=1e-6)


@pytest.mark.parametrize("dtype", ["f2", BF16])
@pytest.mark.parametrize("name", ["mean", "l2", "std", "logsumexp", "max"])
def test_halves_are_within_an_ulp(take, name, dtype):
    x = (np.random.default_rng(1).permutation(48).reshape(2, 24) / 8 + 20).astype(dtype)
    wanted = differences(lambda x: expected(name, x, axis=1).sum(), x.astype("f4"))
    actual = take.gradient(lambda x: getattr(warpfold, name)(x, 1).sum(), x)
    assert actual.dtype == dtype
    np.testing.assert_allclose(actual.astype("f8"), wanted, rtol=float(ml_dtypes.finfo(dtype).eps))


def test_counts_and_shares_that_f16_cannot_hold(take):
    scale, x = np.array(2**15, "f2"), np.ones(2**17, "f2")
    for function in (warpfold.mean, warpfold.max):
        assert set(take.pulled(function, x, scale).tolist()) == {0.25}
    actual = take.pulled(warpfold.logsumexp, np.float16([0, -18]), scale)
    np.testing.assert_allclose(actual, [2**15, 2**15 * math.exp(-18)], rtol=2**-10)


def test_8_bit_floats(take):
    x = np.array([3, nan, 4], ml_dtypes.float8_e4m3fn)
    assert take.gradient(warpfold.nansumsq, x).astype("f4").tolist() == [6, 0, 8]


@pytest.mark.parametrize("name", FLOAT_NAMES)
def test_every_function_of_groups(take, name):
    keywords, ids = CUTS["ids" if name.startswith("nan") else "offsets"]
    x = smooth_sample(name).T
    # What lies in no group must not matter.
    x[:, np.less(ids, 0)] = nan
    wanted = differences(lambda x: mixed(expected_by(name, x, 1, ids, 4, fill=0)), x)
    actual = take.gradient(lambda x: mixed(getattr(warpfold, name)(x, 1, fill=0, **keywords)), x)
    np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", sorted({name for name, _, _ in HARD_POINTS}))
def test_hard_points_as_interleaved_groups(take, name):
    points = [(x, wanted) for each, x, wanted in HARD_POINTS if each == name]
    rows = [(i, group, x[i], w[i]) for group, (x, w) in enumerate(points) for i in range(len(x))]
    _, ids, x, wanted = zip(*sorted([*rows, (1, -1, inf, 0)]), strict=True)

    def function(x):
        return getattr(warpfold, name)(x, by=ids)

    actual = take.pulled(function, np.float32(x), np.ones(len(points), "f4"))
    np.testing.assert_allclose(actual, wanted, rtol=3e-7)


def test_second_derivatives_of_groups(take):
    def function(x):
        return warpfold.l2(x, by=[0, 1, 5, 0], groups=3).sum()

    wanted = np.zeros((4, 4))
    wanted[::3, ::3] = np.array([[16, -12], [-12, 9]]) / 125
    for hessian in take.hessians:
        actual = hessian(function, np.float32([3, 0, nan, 4]))
        np.testing.assert_allclose(actual, wanted, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("dtype", ["f2", BF16, ml_dtypes.float8_e4m3fn])
def test_groups_of_narrow_floats(take, dtype):
    for function, wanted in [(warpfold.logsumexp, [0.5, 1, 0.5]), (warpfold.sumsq, [6, 8, 6])]:
        x = np.array([3, 4, 3], dtype)
        actual = take.gradient(lambda x, f=function: f(x, by=[1, 0, 1]).sum(), x)
        assert actual.astype("f4").tolist() == wanted
