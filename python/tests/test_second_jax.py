"""A second input inside JAX's transformations."""

import numpy as np
import pytest
from libraries import need_jax, run_python
from reference import sample, second_sample
from second_calls import everything, loss

import warpfold

jax = pytest.importorskip("jax")
jnp = jax.numpy
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(params=["cpu", "cuda"], autouse=True)
def device(request):
    with need_jax(request.param).default_device(jax.devices(request.param)[0]):
        yield request.param


def inputs():
    x = jnp.asarray(sample("sum", (3, 7)))
    return x, jnp.asarray(second_sample(7)), (x * 50).astype("i1")


@pytest.mark.parametrize("x64", [False, True])
def test_jit_gives_the_bits_of_a_plain_call(x64):
    jax.config.update("jax_enable_x64", x64)
    try:
        for pair in zip(jax.jit(everything)(*inputs()), everything(*inputs()), strict=True):
            np.testing.assert_array_equal(*pair, strict=True)
    finally:
        jax.config.update("jax_enable_x64", False)


@pytest.mark.parametrize("batched", [(1, 1, 0), (0, None, 0), (None, 0, None)])
def test_vmap(batched):
    def with_gradients(x, y, integers):
        return [*jax.grad(loss, (0, 1))(x, y), *everything(x, y, integers)]

    first = inputs()
    second = [a if axis is None else a[::-1] for a, axis in zip(first, batched, strict=True)]
    both = [
        a if axis is None else jnp.stack([a, b], axis)
        for a, b, axis in zip(first, second, batched, strict=True)
    ]
    each, together = jax.jit(with_gradients), jax.jit(jax.vmap(with_gradients, batched))(*both)
    for actual, *wanted in zip(together, each(*first), each(*second), strict=True):
        np.testing.assert_allclose(actual, np.stack(wanted), rtol=1e-5, atol=1e-5)


def test_the_second_input_alone_may_be_traced():
    for x in np.float32([2, 5]), jnp.float32([2, 5]):
        assert jax.grad(lambda w, x=x: warpfold.sum(x, weights=w))(jnp.ones(2)).tolist() == [2, 5]
        assert jax.grad(lambda b, x=x: warpfold.dot(x, b))(3.0) == 7
        assert jax.jit(lambda mask, x=x: warpfold.max(x, where=mask))(jnp.arange(2) < 1) == 2


def test_a_broadcast_is_not_expanded():
    x, y, _ = inputs()
    program = jax.jit(lambda x, y: warpfold.cosine(x[:, None], y[None], -1)).lower(
        x, jnp.stack([y] * 5)
    )
    assert "3x5x7" not in program.as_text() and "3x5xf32" in program.as_text()


def test_errors_come_while_tracing():
    x, y, _ = inputs()
    for function, message in [
        (lambda x, y: warpfold.sum(x, where=y), "must hold bools"),
        (lambda x, y: warpfold.sum(y, weights=x), "cannot be broadcast"),
        (lambda x, y: warpfold.max(x, weights=y), "takes no weights"),
    ]:
        with pytest.raises(ValueError, match=message):
            jax.eval_shape(function, x, y)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_arrays_on_several_devices():
    program = """
        import jax, numpy, warpfold
        from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
        for kind in (AxisType.Auto, AxisType.Explicit):
            mesh = jax.make_mesh((2,), ("i",), (kind,))
            x = jax.device_put(numpy.float32([[3, 0], [1, 4]]), NamedSharding(mesh, P("i")))
            y = jax.device_put(numpy.float32([1, 2]), NamedSharding(mesh, P()))
            with jax.set_mesh(mesh) if hasattr(jax, "set_mesh") else jax.sharding.use_mesh(mesh):
                for f in (
                    lambda x, y: warpfold.dot(y, x, 1),
                    lambda x, y: warpfold.mean(x, 1, weights=y) * 3,
                    lambda x, y: warpfold.sum(x * y, 1, where=y > 0),
                ):
                    each = jax.shard_map(f, mesh=mesh, in_specs=(P("i"), P()), out_specs=P("i"))
                    for g in (f, each):
                        slopes = jax.jit(jax.grad(lambda x, y: g(x, y).sum(), (0, 1)))(x, y)[0]
                        print(numpy.allclose(g(x, y), [3, 9]), numpy.allclose(slopes, [1, 2]))
    """
    flags = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    assert run_python(program, **flags) == ["True"] * 24
