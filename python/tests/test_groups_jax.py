"""Segments and groups inside JAX's transformations."""

import numpy as np
import pytest
from libraries import need_jax, run_python
from reference import CUTS, FLOAT_NAMES, NAMES, fields, smooth_sample

import warpfold

jax = pytest.importorskip("jax")
jnp = jax.numpy
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(params=["cpu", "cuda"], autouse=True)
def device(request):
    with need_jax(request.param).default_device(jax.devices(request.param)[0]):
        yield request.param


@pytest.fixture(params=[False, True], ids=["x32", "x64"])
def x64(request):
    jax.config.update("jax_enable_x64", request.param)
    yield request.param
    jax.config.update("jax_enable_x64", False)


def inputs(name="sum"):
    """A matrix, and ids and offsets for its axis 1."""
    ids, offsets = CUTS["ids"][0]["by"], CUTS["offsets"][0]["offsets"]
    return jnp.asarray(smooth_sample(name).T), jnp.asarray(ids), jnp.uint8(offsets)


def assert_same(actual, wanted):
    for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(wanted), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def every_argument(x, ids, offsets):
    integers = (x * 2**29).astype("i4")
    return [
        warpfold.meanvar(x, dim=-1, ddof=1, offsets=offsets, fill=-0.5),
        warpfold.l2(x[0], dtype="f8", by=ids, groups=5),
        warpfold.max(x, 1, offsets=[0, 0, 2], fill=-np.inf),
        warpfold.sum(x, 1, by=np.arange(7) // 3),
        warpfold.argmax(x > 1, 1, last_index=True, offsets=offsets, fill=99),
        warpfold.min(integers, 1, by=ids, groups=3),
        warpfold.sum(integers, 1, "i2", by=ids, groups=3, fill=-1),
        warpfold.sum(integers, 1, "f4", offsets=offsets, fill=np.nan),
        warpfold.max(x[:, :0], 1, by=ids[:0], groups=2),
    ]


def test_jit_gives_the_bits_of_a_plain_call(x64):
    def everything(x, ids, offsets):
        results = [getattr(warpfold, name)(x, 1, by=ids, groups=4) for name in NAMES]
        return results, every_argument(x, ids, offsets)

    assert_same(jax.jit(everything)(*inputs()), everything(*inputs()))


def test_either_operand_may_be_a_constant():
    x, ids, _ = inputs()
    wanted = warpfold.sum(x, 1, by=ids)
    assert_same(jax.jit(lambda x: warpfold.sum(x, 1, by=ids))(x), wanted)
    assert_same(jax.jit(lambda ids: warpfold.sum(x, 1, by=ids, groups=10))(ids), wanted)
    assert_same(jax.jit(lambda: warpfold.sum(x, 1, by=ids.tolist()))(), wanted)


@pytest.mark.parametrize("batched", [(0, None, None), (0, 0, 0), (None, 0, 0)])
def test_vmap(batched):
    def function(x, ids, offsets):
        slope = jax.grad(lambda x: warpfold.max(x, 1, by=ids, groups=4, fill=0).sum())(x)
        return slope, every_argument(x, ids, offsets)

    x, ids, offsets = first = inputs()
    changed = x * 0.5, ids[::-1], offsets - 1
    second = [a if axis is None else b for a, b, axis in zip(first, changed, batched, strict=True)]
    both = [a if a is b else jnp.stack([a, b]) for a, b in zip(first, second, strict=True)]
    wanted = jax.tree.map(lambda *each: np.stack(each), function(*first), function(*second))
    assert_same(jax.jit(jax.vmap(function, batched))(*both), wanted)


@pytest.mark.parametrize("x64", [True], indirect=True)
@pytest.mark.parametrize("name", FLOAT_NAMES)
def test_check_grads(x64, name):
    from jax.test_util import check_grads

    x, ids, offsets = inputs(name)
    # Each rule has one form by ids, and one by offsets. Second derivatives are slow to compile.
    cut, order = ({"offsets": offsets}, 1) if "nan" in name else ({"by": ids, "groups": 4}, 2)

    @jax.jit
    def function(x):
        results = fields(getattr(warpfold, name)(x, 1, fill=0, **cut))[:6]
        return [jnp.where(jnp.isfinite(field), field, 0) for field in results]

    check_grads(function, (x.astype("f8"),), order=order, eps=1e-6)


def test_the_gradient_with_no_rows_or_no_groups():
    for rows, groups in [(0, 2), (2, 0)]:

        def total(x, rows=rows, groups=groups):
            return warpfold.l2(x, by=[0] * rows, groups=groups).sum()

        assert jax.grad(total)(jnp.ones(rows)).tolist() == [0] * rows


def test_no_derivative_adds_floats_atomically():
    x, ids, _ = inputs()
    slope = jax.grad(lambda x: (warpfold.std(x, 1, by=ids, groups=2) ** 2).sum())
    program = jax.jit(jax.grad(lambda x: (slope(x) ** 2).sum())).lower(x).as_text()
    assert "warpfold_reduce" in program and "scatter" not in program


def test_errors_come_while_tracing():
    for call, message in [
        (lambda x, ids: warpfold.sum(x, by=ids), "by= needs groups="),
        (lambda x, ids: warpfold.sum(x, by=ids[1:], groups=2), "ids number 2"),
        (lambda x, ids: warpfold.sum(x, offsets=x), "must be integers"),
        (lambda x, ids: warpfold.sum(x, offsets=[0, 4]), "outside an axis"),
        (lambda x, ids: warpfold.sum(x[None], offsets=ids), "exactly one axis"),
        (lambda x, ids: warpfold.argmax(x, offsets=ids, fill=0.5), "cannot hold"),
    ]:
        with pytest.raises(ValueError, match=message):
            jax.eval_shape(call, jnp.ones(3), jnp.arange(3))


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_arrays_on_several_devices():
    program = """
        import jax, numpy, warpfold
        from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
        for kind in (AxisType.Auto, AxisType.Explicit):
            mesh = jax.make_mesh((2,), ("i",), (kind,))
            put = lambda x, *names: jax.device_put(x, NamedSharding(mesh, P(*names)))
            x, ids = numpy.float32([3, 0, 0, 4]), put(numpy.int32([0, 0, 1, 1]), "i")
            l2 = lambda x, ids: warpfold.l2(x, by=ids, groups=2)
            each = lambda spec: jax.shard_map(l2, mesh=mesh, in_specs=(spec, P("i")), out_specs=P("i"))
            with jax.set_mesh(mesh) if hasattr(jax, "set_mesh") else jax.sharding.use_mesh(mesh):
                for f, x, lengths, slopes in [
                    (l2, put(x, "i"), [3, 4], [1, 0, 0, 1]),
                    (each(P("i")), put(x, "i"), [3, 0, 0, 4], [1, 0, 0, 1]),
                    (each(P()), put(x[:2]), [3, 0, 0, 3], [2, 0]),
                ]:
                    actual = jax.jit(jax.grad(lambda x, ids: f(x, ids).sum()))(x, ids)
                    print(f(x, ids).tolist() == lengths, actual.tolist() == slopes)
    """
    flags = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    assert run_python(program, **flags) == ["True"] * 12


@pytest.mark.parametrize("wrap", [lambda call: call, jax.jit], ids=["plain", "jit"])
def test_a_fill_must_fit_the_type_that_jax_allows(x64, wrap):
    call = wrap(lambda x: warpfold.sum(x, 0, offsets=[0, 0, 2], fill=2**40))
    if x64:
        assert call(jnp.int32([1, 2])).tolist() == [2**40, 3]
    else:
        with pytest.raises(ValueError, match="int32 cannot hold the fill"):
            call(jnp.int32([1, 2]))
