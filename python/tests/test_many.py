"""warpfold.many."""

import math
from fractions import Fraction
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from libraries import LIBRARIES, load, need_jax, need_torch, run_python
from reference import assert_close, expected, sample

import warpfold
from warpfold import many

OPS = ["sum", "mean", "l1", "l2", "sumsq", "min", "max", "absmax"]
NAMES = [prefix + op for op in OPS for prefix in ("", "nan")]
NUMPY = SimpleNamespace(name="numpy", put=np.asarray, get=np.asarray)


@pytest.fixture(params=["numpy-cpu", *LIBRARIES])
def library(request):
    return NUMPY if request.param == "numpy-cpu" else load(request.param)


def members(name):
    x = sample(name)
    return [x, x[1].astype("f2") * 3, x[0, 0, 0, ...], -x[:, 1]]


def joined(arrays):
    return np.concatenate([np.ravel(a).astype("f8") for a in arrays])


def test_every_function(library):
    assert sorted(NAMES) == [name for name in dir(many) if not name.startswith("_")]
    for name in NAMES:
        arrays, function = members(name), getattr(many, name)
        theirs = [library.put(a) for a in arrays]
        arrays.append(arrays[0][1:, ::2, 3])
        theirs.append(theirs[0][1:, ::2, 3])
        total, each = function(iter(theirs)), function(theirs, each=True)
        assert_close(total, expected(name, joined(arrays)), library.get)
        assert_close(each, np.array([expected(name, a) for a in arrays]), library.get)
        assert library.get(total).dtype == library.get(each).dtype == np.float32
        assert (type(each), each.device) == (type(theirs[0]), theirs[0].device)


def test_a_sum_is_rounded_once(library):
    rng = np.random.default_rng(4)
    large = [np.ldexp(rng.standard_normal(n, np.float32), 60) for n in (5, 2**18)]
    small = rng.standard_normal(100, np.float32)
    arrays = [*large, small, *(-a for a in large)]
    wanted = np.float32(float(sum(map(Fraction, small.tolist()))))
    assert library.get(many.sum(map(library.put, arrays))) == wanted


def test_types_and_empty_members():
    halves, nothing = np.float16([24576]), np.ones((0, 3), "f4")
    arrays = [halves, nothing, nothing, np.float32([32768]), np.array([98304], ml_dtypes.bfloat16)]
    for result, wanted in [
        (many.l2(arrays), np.float32(106496)),
        (many.sum([halves] * 3), np.float32(73728)),
        (many.sum([halves, [2.0**-30]]), np.float64(24576 + 2.0**-30)),
        (many.max([nothing, -halves, np.float64([-1e300])]), np.float64(-24576)),
        (many.mean([nothing, halves], each=True), np.float32([math.nan, 24576])),
        (many.sum([np.int8([100, 100]), np.int8([100])]), np.int64(300)),
        (many.absmax([nothing]), np.float32(0)),
        (many.l2([]), np.float32(0)),
        (many.max([], each=True), np.float32([])),
    ]:
        np.testing.assert_array_equal(result, wanted, strict=True)


def test_errors(library):
    floats, integers = library.put(np.ones(2, "f4")), library.put(np.ones(2, "i4"))
    with pytest.raises(ValueError, match="only float types may be mixed"):
        many.sum([floats, integers])
    with pytest.raises(ValueError, match="tensor 1 has none"):
        many.max([floats, floats[:0]], each=True)
    with pytest.raises(ValueError, match="no elements"):
        many.min([floats[:0]])
    with pytest.raises(TypeError, match="complex64"):
        many.sum([floats, library.put(np.ones(2, "c8"))])
    if library.name != "numpy":
        with pytest.raises(TypeError, match="one library"):
            many.sum([floats, np.ones(2, "f4")])


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_tensors_that_are_not_what_their_memory_says(device):
    torch = need_torch(device)
    x = torch.tensor([1.0, 2.0], device=device)
    assert many.sum([x, torch._neg_view(x * 4)]).item() == -9
    with torch.no_grad():
        assert many.sum([torch.nn.Parameter(x), x]).item() == 6
    assert many.sum([x.to("meta")] * 3, each=True).shape == (3,)
    with pytest.raises(TypeError, match="dense"):
        many.sum([x, x.to_sparse()])
    freed = torch.ones(9, device=device)[1:]
    freed.untyped_storage().resize_(0)
    with pytest.raises(BufferError):
        many.sum([x, freed])


def test_a_list_on_the_cpu_and_on_cuda_is_refused():
    x = need_torch("cuda").ones(2)
    with pytest.raises(ValueError, match="array 0 is on the CPU and array 1 on GPU"):
        many.sum([x, x.cuda()])


def test_a_cuda_graph_captures_a_list():
    torch = need_torch("cuda")
    tensors, graph = [torch.ones(n, device="cuda") for n in range(300)], torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total = many.sum(tensors)
    for scale in (2, 4):
        torch._foreach_mul_(tensors, 2)
        graph.replay()
        assert total.item() == scale * sum(range(300))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_pytorch_sees_the_call(device):
    torch = need_torch(device)

    def everything(tensors):
        return [getattr(many, name)(tensors, each) for name in NAMES for each in (False, True)]

    tensors = [torch.tensor(a, device=device) for a in members("sum")]
    wanted, exactly = everything(tensors), {"rtol": 0, "atol": 0}
    compiled = torch.compile(everything, backend="aot_eager", fullgraph=True, dynamic=True)
    torch.testing.assert_close(compiled(tensors), wanted, **exactly)
    batched = torch.vmap(everything)([a[None] for a in tensors])
    torch.testing.assert_close([result[0] for result in batched], wanted, **exactly)

    fixed = torch.tensor([3.0], device=device, dtype=torch.float16)
    x = torch.tensor([[4.0, 12.0]], device=device, requires_grad=True)
    for l2 in (many.l2, torch.compile(many.l2, backend="aot_eager", fullgraph=True)):
        torch.testing.assert_close(torch.autograd.grad(l2([fixed, x]), x)[0], x / 13)
    assert torch.autograd.grad(many.max([fixed, x], True)[1], x)[0].tolist() == [[0, 1]]
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(x.detach(), x.detach())
        assert torch.autograd.forward_ad.unpack_dual(many.sum([fixed, dual])).tangent == 16


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_jax_sees_the_call(device):
    jax = need_jax(device)

    def everything(arrays):
        return [getattr(many, name)(arrays, each) for name in NAMES for each in (False, True)]

    with jax.default_device(jax.devices(device)[0]):
        arrays = list(map(jax.numpy.asarray, members("sum")))
        for traced, plain in zip(jax.jit(everything)(arrays), everything(arrays), strict=True):
            np.testing.assert_array_equal(traced, plain, strict=True)
        fixed, x = jax.numpy.float16([3]), jax.numpy.float32([[4, 12]])
        np.testing.assert_allclose(jax.grad(lambda x: many.l2([fixed, x]))(x), x / 13, rtol=1e-6)


def test_no_framework_is_imported():
    program = """
        import sys, warpfold
        print(warpfold.many.l2([[3.0], [4.0]]), {"torch", "jax", "cupy", "dask"} & set(sys.modules))
    """
    assert run_python(program) == ["5.0", "set()"]
    assert warpfold.many.l2.__name__ == "l2"
