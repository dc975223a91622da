"""Calls inside JAX's transformations, which go through XLA's foreign function interface."""

import numpy as np
import pytest
from libraries import need_jax, run_python
from reference import FLOAT_NAMES, NAMES, fields, sample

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


def assert_same(actual, wanted):
    for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(wanted), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert np.asarray(ours).tobytes() == np.asarray(theirs).tobytes(), (ours, theirs)


def every_function(x):
    return [getattr(warpfold, name)(x, 1) for name in NAMES]


def every_argument(x):
    integers = (x * 2**30).astype("i4")
    return [
        warpfold.sum(x),
        warpfold.l1(x, ()),
        warpfold.std(x.T, dim=(-1, 0), keepdim=True, correction=1),
        warpfold.mean(x.astype(jnp.bfloat16), [0], jnp.float32),
        warpfold.l2(x, range(2), "f8"),
        warpfold.stats(x, keepdims=True),
        warpfold.argmax(x > 1, 0, last_index=True),
        warpfold.max(x, 0, initial=1.25),
        warpfold.sum(x, 1, "f8", keepdims=True, initial=2),
        warpfold.sum(integers, 1, "i2"),
        warpfold.sum(integers, 1, "f4"),
        warpfold.sumsq(integers, 0, float),
        warpfold.mean(integers, 0, "i4"),
        warpfold.min(integers[:0], 0, initial=5),
        warpfold.var(x[:, :0], 1),
        warpfold.max(x[:0], 1),
    ]


@pytest.mark.parametrize("dtype", ["f4", "bfloat16", "float8_e4m3fn", "i1", "u4", "?"])
def test_jit_gives_the_bits_of_a_plain_call(x64, dtype):
    x = jnp.asarray(abs(sample("sum")) * 9).astype(dtype)
    assert_same(jax.jit(every_function)(x), every_function(x))


def test_every_element_type(x64):
    for dtype in [*"?bhiBHIef", "float8_e5m2", *("lLd" if x64 else "")]:
        x = jnp.arange(-3, 9).astype(dtype)
        assert_same(jax.jit(warpfold.minmax)(x), warpfold.minmax(x))


def test_arguments(x64):
    x = jnp.asarray(sample("sum"))
    assert_same(jax.jit(every_argument)(x), every_argument(x))


@pytest.mark.parametrize("function", [every_function, every_argument])
def test_vmap(function):
    x = jnp.asarray(sample("sum", (3, 2, 4, 5)))
    wanted = jax.tree.map(lambda *each: np.stack(each), function(x[:, 0]), function(x[:, 1]))
    assert_same(jax.jit(jax.vmap(function, 1))(x), wanted)


@pytest.mark.parametrize("x64", [True], indirect=True)
@pytest.mark.parametrize("name", FLOAT_NAMES)
def test_check_grads(x64, name):
    from jax.test_util import check_grads

    @jax.jit
    def function(x):
        strided, empty = x.T[:, ::2], x[:0]
        return [fields(getattr(warpfold, name)(view, (1, 2)))[:6] for view in (strided, empty)]

    check_grads(function, (jnp.asarray(sample(name, (3, 4, 2)), "f8"),), order=2, eps=1e-6)


def test_the_gradient_of_no_elements():
    for function in (warpfold.mean, warpfold.prod, warpfold.logsumexp, warpfold.nanstd):
        assert jax.grad(function)(jnp.ones((2, 0))).shape == (2, 0)


def test_transformations_without_jit():
    x = jnp.array([[3.0, 4.0], [0.0, 2.0]])
    np.testing.assert_allclose(jax.vmap(jax.grad(warpfold.l2))(x), [[0.6, 0.8], [0, 1]], 1e-6)
    with jax.disable_jit():
        assert jax.jvp(warpfold.max, (x,), (x + 1,)) == (4, 5)
    # An index needs no gradient.
    assert jax.grad(lambda x: x[warpfold.argmax(x)])(x[0]).tolist() == [0, 1]


def test_the_gradient_at_a_python_number():
    assert jax.grad(warpfold.l2)(-3.0) == -1
    assert jax.jvp(warpfold.sumsq, (3.0,), (2.0,)) == (9, 12)


def test_strict_promotion():
    def gradients(x):
        functions = [getattr(warpfold, name) for name in FLOAT_NAMES]
        return [jax.grad(lambda x, f=f: fields(f(x))[0])(x) for f in functions]

    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        results = jax.eval_shape(gradients, jnp.ones((2, 3), "bfloat16"))
    assert {(result.shape, result.dtype.name) for result in results} == {((2, 3), "bfloat16")}


def test_subnormals_count_although_xla_flushes_them():
    assert jax.jit(warpfold.sum)(np.full(2**15, 2.0**-140, "f4")) == 2.0**-125


@pytest.mark.parametrize("options", [{}, {"initial": 0.0}])
def test_float64_without_x64_is_rounded_once(options):
    def total(x):
        return warpfold.sum(x, dtype="float64", **options)

    x = jnp.float32([1, 2.0**-24, 2.0**-80])
    assert total(x) == jax.jit(total)(x) == 1 + 2.0**-23


def test_scan_and_checkpoint():
    def loss(rows):
        step = jax.checkpoint(lambda total, row: (total + warpfold.sumsq(row), None))
        return jax.lax.scan(step, 0.0, rows)[0]

    x = jnp.asarray(sample("sum"))
    assert_same(jax.jit(jax.grad(loss))(x), 2 * x)


def test_constants_inside_jit():
    constant = np.int32([2**30] * 4)
    for source in (constant, jnp.asarray(constant)):
        shift = jax.jit(lambda x, a=source: x + warpfold.mean(a) + warpfold.sum(a, dtype="f4"))
        assert shift(0.0) == 5 * 2.0**30


def test_xla_finds_the_extreme_of_an_array_that_it_computes_again():
    x = jnp.asarray(sample("sum", (8, 50)))
    loss = jax.grad(lambda x: warpfold.max((x * 1.7).astype(jnp.bfloat16), 1).sum())
    np.testing.assert_allclose(jax.jit(loss)(x).sum(1), 1.7, rtol=0.01)


def test_an_input_for_several_threads_or_blocks():
    x = jnp.ones(2**22).at[0].set(2.0**24)
    assert jax.jit(warpfold.sum)(x) == np.float32(2**24 + 2**22 - 1)


def test_errors_come_while_tracing():
    for call, error, message in [
        (lambda x: warpfold.max(x[:0]), ValueError, "no elements"),
        (lambda x: warpfold.sum(x, 1), np.exceptions.AxisError, "out of bounds"),
        (lambda x: warpfold.sum(x, dtype="i4"), TypeError, "cannot give"),
        (lambda x: warpfold.max(x * 1j), TypeError, "complex64"),
        (lambda x: warpfold.var(x, ddof=np.inf), ValueError, "ddof"),
    ]:
        with pytest.raises(error, match=message):
            jax.eval_shape(call, jnp.ones(3))
    assert jax.jit(warpfold.nanargmax)(jnp.full(3, np.nan)) == -1


def sum_by_handler(target, shape, axes):
    flags = dict.fromkeys(["keepdims", "skip_nan", "last_index"], "false")
    call = jax.ffi.ffi_call(target, jax.ShapeDtypeStruct(shape, "f4"))
    return call(jnp.ones(3), op="sum", axes=axes, ddof="0", **flags).block_until_ready()


def test_a_handler_refuses_a_call_that_does_not_fit():
    assert jax.jit(warpfold.sum)(jnp.ones(3)) == sum_by_handler("warpfold_reduce", (), "0") == 3
    for shape, axes, message in [((2,), "0", "does not suit"), ((), "x", "attribute axes")]:
        with pytest.raises(Exception, match=f"warpfold: .*{message}"):
            sum_by_handler("warpfold_reduce", shape, axes)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_the_cuda_handler_asks_xla_for_its_stream():
    """XLA's CPU runtime has none to give. Its refusal shows that the right function was called."""
    handler = dict(warpfold._native.xla_handlers())["CUDA"]
    jax.ffi.register_ffi_target("misplaced", handler, platform="cpu")
    with pytest.raises(Exception, match="GPU context is not available"):
        sum_by_handler("misplaced", (), "0")


def test_a_jitted_call_does_not_wait(device):
    if device == "cpu":
        pytest.skip("only a GPU has a stream")

    @jax.jit
    def slowly(x):
        for _ in range(40):
            x = x @ x / len(x)
        return warpfold.mean(x)

    x = jnp.ones((8192, 8192))
    assert slowly(x) == 1
    mean = slowly(x)
    assert not mean.is_ready()
    assert mean == 1


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_arrays_on_several_devices():
    program = """
        import jax, numpy, warpfold
        from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
        for kind in (AxisType.Auto, AxisType.Explicit):
            mesh = jax.make_mesh((2,), ("i",), (kind,))
            x = jax.device_put(numpy.float32([[3, 0], [0, 4]]), NamedSharding(mesh, P("i")))
            each = jax.shard_map(lambda x: warpfold.l2(x, 1), mesh=mesh, in_specs=P("i"), out_specs=P("i"))
            with jax.set_mesh(mesh) if hasattr(jax, "set_mesh") else jax.sharding.use_mesh(mesh):
                for f in (lambda x: warpfold.l2(x, 1), each):
                    slopes = jax.jit(jax.grad(lambda x: f(x).sum()))(x)
                    print(f(x).tolist() == [3, 4], slopes.tolist() == [[1, 0], [0, 1]])
    """
    flags = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    assert run_python(program, **flags) == ["True"] * 8
