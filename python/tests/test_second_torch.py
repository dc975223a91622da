"""A second input under PyTorch's own checks, tracers and transforms."""

import pytest
from libraries import need_torch
from reference import PAIR_NAMES, WEIGHTED_NAMES, of_pair, sample, second_sample
from second_calls import everything, loss

import warpfold

torch = pytest.importorskip("torch")
autograd_config = pytest.importorskip("torch._functorch.config")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    need_torch(request.param).compiler.reset()
    with autograd_config.patch(enable_autograd_cache=False):
        yield request.param


def inputs(device, columns=7, dtype=torch.float32):
    """The arguments of `everything`. The matrices are strided."""
    x = torch.tensor(sample("sum", (columns, 3)), device=device, dtype=dtype).T
    y = torch.tensor(second_sample(columns), device=device, dtype=dtype)
    return x, y, (x * 50).to(torch.int8)


def leaves(*args):
    return [a.requires_grad_() for a in inputs(*args)[:2]]


def assert_same(actual, wanted):
    torch.testing.assert_close(actual, wanted, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("name", "role"),
    [("minmax", "mask"), ("argmax", "mask"), ("var", "weights"), ("cosine", "other")],
)
def test_opcheck(device, name, role):
    x, y = leaves(device)
    warpfold.sum(torch.ones(1))
    second = y > 0.7 if role == "mask" else y
    torch.library.opcheck(
        getattr(torch.ops.warpfold, name).paired, (x, second, role, None, 2.0, [1])
    )


@pytest.mark.parametrize("name", WEIGHTED_NAMES + PAIR_NAMES)
def test_gradcheck(device, name):
    def function(x, y):
        return of_pair(name, x, y, 1)

    both, modes = leaves(device, 7, torch.float64), {"check_batched_grad": True, "fast_mode": True}
    assert torch.autograd.gradcheck(function, both, check_forward_ad=True, **modes)
    assert torch.autograd.gradgradcheck(function, both, check_fwd_over_rev=True, fast_mode=True)


def test_the_second_input_alone_may_need_a_gradient(device):
    x, weights = torch.tensor([2.0, 5.0], device=device), torch.ones(2, requires_grad=True)
    (warpfold.sum(x, weights=weights) + warpfold.dot([1, 1], weights).to(device)).backward()
    assert weights.grad.tolist() == [3, 6]
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(x, torch.ones_like(x))
        assert torch.autograd.forward_ad.unpack_dual(warpfold.dot(x, dual)).tangent == 7


def test_a_mask_that_changes_before_the_backward_pass(device):
    x, y = leaves(device)
    total = warpfold.sum(x, where=(mask := y > 1))
    mask.fill_(True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        total.backward()


def test_compile_makes_one_graph_for_all_shapes(device):
    compiled = torch.compile(everything, backend="aot_eager", fullgraph=True, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for columns in (7, 9):
            assert_same(compiled(*inputs(device, columns)), everything(*inputs(device, columns)))


def test_a_compiled_backward_pass_serves_all_shapes(device):
    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for columns in (7, 9):
            both = leaves(device, columns)
            torch.testing.assert_close(
                *(torch.autograd.grad(f(*both), both) for f in (compiled, loss))
            )


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_inductor(device, mode):
    if (device, mode) == ("cpu", "reduce-overhead"):
        pytest.skip("only a GPU has CUDA graphs")

    def step(x, y):
        pooled = warpfold.mean(x, 1, where=y > 0.7, fill=0)
        return pooled.sum() + warpfold.distance(x * 1.7, y, ord=float("inf"))

    compiled = torch.compile(step, fullgraph=True, mode=mode)
    for scale in range(1, 5):
        both = [(a * scale).requires_grad_() for a in inputs(device)[:2]]
        slopes = [
            [g.clone() for g in torch.autograd.grad(f(*both), both)] for f in (compiled, step)
        ]
        torch.testing.assert_close(*slopes)


def test_export(device):
    class Everything(torch.nn.Module):
        def forward(self, x, y, integers):
            return everything(x, y, integers)

    columns = torch.export.Dim("columns", min=2, max=1000)
    shapes = {"x": {1: columns}, "y": {0: columns}, "integers": {1: columns}}
    program = torch.export.export(Everything(), inputs(device), dynamic_shapes=shapes)
    assert_same(program.module()(*inputs(device, 9)), everything(*inputs(device, 9)))


def test_meta_tensors():
    def traits(results):
        return [(result.shape, result.dtype) for result in results]

    x, y, _ = metas = [a.to("meta") for a in inputs("cpu")]
    assert traits(everything(*metas)) == traits(everything(*inputs("cpu")))
    for keywords, message in [
        ({"where": y}, "must hold bools"),
        ({"where": y[1:] > 0}, r"a mask of shape \[6\]"),
        ({"where": y > 0, "fill": 0.5}, "cannot hold"),
        ({"weights": y}, "takes no weights"),
    ]:
        with pytest.raises(ValueError, match=message):
            warpfold.argmax(x, 1, **keywords)


@pytest.mark.parametrize("batched", [(1, None, 0), (0, 1, 0), (None, 0, None)])
def test_vmap(device, batched):
    def with_gradients(x, y, integers):
        return [*torch.func.grad(loss, (0, 1))(x, y), *everything(x, y, integers)]

    first = inputs(device)
    second = [a if axis is None else a.flip(0) for a, axis in zip(first, batched, strict=True)]
    both = [
        a if axis is None else torch.stack([a, b], axis)
        for a, b, axis in zip(first, second, batched, strict=True)
    ]
    pairs = zip(with_gradients(*first), with_gradients(*second), strict=True)
    wanted = list(map(torch.stack, pairs))
    torch.testing.assert_close(torch.vmap(with_gradients, batched)(*both), wanted, equal_nan=True)


def test_a_cuda_graph_captures_both_passes():
    need_torch("cuda")
    both, graph = leaves("cuda"), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.autograd.grad(loss(*both), both)
    with torch.cuda.graph(graph):
        captured = torch.autograd.grad(loss(*both), both)
    with torch.no_grad():
        both[1].copy_(both[1].flip(0))
    graph.replay()
    assert_same(captured, torch.autograd.grad(loss(*both), both))
