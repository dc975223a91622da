"""Medians and quantiles under PyTorch's and JAX's transformations."""

import numpy as np
import pytest
from libraries import need_jax, need_torch

import warpfold

DEVICES = ["cpu", "cuda"]
NAN = float("nan")
# An input, a function of it, and its gradient.
GRADIENTS = [
    ([7, 2, 7, 9, 1], warpfold.median, [0.5, 0, 0.5, 0, 0]),
    ([4, 1, 3, 2], warpfold.median, [0, 0, 0.5, 0.5]),
    ([0, 8, 8, 4], lambda x: warpfold.quantile(x, 5 / 12), [0, 0.125, 0.125, 0.75]),
    ([0, 8, 4], lambda x: warpfold.quantile(x, 0.6, method="midpoint"), [0, 0.5, 0.5]),
    ([0, 8, 4], lambda x: warpfold.quantile(x, 0.6, method="higher"), [0, 1, 0]),
    ([0, 8, 4], lambda x: warpfold.quantile(x, [0.25, 1]).sum(), [0.5, 1, 0.5]),
    ([-3, 3, 9, 1], lambda x: warpfold.median(x, absolute=True), [-0.5, 0.5, 0, 0]),
    ([5, NAN, 0, 9, 1], warpfold.nanmedian, [0.5, 0, 0, 0, 0.5]),
    ([5, NAN, 1], warpfold.median, [0, 1, 0]),
    ([NAN, NAN], warpfold.nanmedian, [0, 0]),
    ([1, 2, float("inf")], warpfold.median, [0, 1, 0]),
]


def sample(shape=(4, 6, 50)):
    return np.random.default_rng(3).standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("values", "function", "gradient"), GRADIENTS)
def test_torch_gradients_by_hand(device, values, function, gradient):
    torch = need_torch(device)
    x = torch.tensor(values, dtype=torch.float32, device=device, requires_grad=True)
    function(x).backward()
    np.testing.assert_allclose(x.grad.cpu(), gradient, atol=1e-6)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("values", "function", "gradient"), GRADIENTS)
def test_jax_gradients_by_hand(device, values, function, gradient):
    jax = need_jax(device)
    x = jax.device_put(np.array(values, np.float32), jax.devices(device)[0])
    np.testing.assert_allclose(jax.jit(jax.grad(function))(x), gradient, atol=1e-6)


@pytest.mark.parametrize("method", ["linear", "lower", "higher", "nearest", "midpoint"])
def test_torch_derivatives_match_finite_differences(method):
    torch = need_torch("cpu")
    x = torch.tensor(sample((2, 3, 4)), dtype=torch.float64, requires_grad=True)

    def function(x):
        return warpfold.nanquantile(x, [0.3, 0.8], (0, 2), method=method, absolute=True)

    assert torch.autograd.gradcheck(function, x, check_forward_ad=True)


@pytest.mark.parametrize("device", DEVICES)
def test_torch_compile_and_vmap(device):
    torch = need_torch(device)
    x = torch.tensor(sample(), device=device, requires_grad=True)

    def clipped(x, q):
        low, high = warpfold.quantile(x, [1 - q, q], -1, keepdims=True)
        return (x.clamp(low, high) - warpfold.nanmedian(x, dim=0)).square().sum()

    compiled = torch.compile(clipped, fullgraph=True, backend="aot_eager")
    for q in (0.9, 0.8, 0.7):
        results = [function(x, q) for function in (compiled, clipped)]
        torch.testing.assert_close(*results)
        torch.testing.assert_close(*(torch.autograd.grad(result, x) for result in results))
    batched = torch.vmap(lambda x: warpfold.quantile(x, [0.1, 0.5], 1), 1)(x)
    assert torch.equal(batched, warpfold.quantile(x.detach(), [0.1, 0.5], 2).permute(2, 0, 1))
    torch.library.opcheck(torch.ops.warpfold.quantile.ranked, (x, 0.3, "linear", False, [1]))
    with pytest.raises(TypeError, match="no derivative against q"):
        warpfold.quantile(x, torch.tensor(0.5, requires_grad=True))


@pytest.mark.parametrize("spread", [lambda q: q, lambda q: [[q], [q / 2]]])
def test_torch_compile_follows_a_changing_q(spread):
    torch = need_torch("cpu")
    torch._dynamo.reset()
    x = torch.tensor(sample())

    def function(x, q):
        return warpfold.quantile(x, spread(q), 1)

    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    for q in (0.9, 0.8, 0.7):
        assert torch.equal(compiled(x, q), function(x, q))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_jax_jit_and_vmap(device, dtype):
    jax, host = need_jax(device), (sample() * 100).astype(dtype)
    x = jax.device_put(host, jax.devices(device)[0])
    for q in (0.3, (0.1, 0.5), ()):
        for method in ("linear", "nearest"):

            def function(x, axis=-1, q=q, method=method):
                return warpfold.quantile(x, q, axis, method=method, absolute=True)

            eager = function(x)
            np.testing.assert_allclose(eager, function(host), rtol=1e-7)
            for traced in (jax.jit(function), jax.vmap(function, 1, -1)):
                assert traced(x).dtype == eager.dtype
                np.testing.assert_array_equal(traced(x), eager)
