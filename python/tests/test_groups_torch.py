"""Segments and groups under PyTorch's own checks, tracers and transforms."""

import pytest
from libraries import need_torch, run_python
from reference import CUTS, FLOAT_NAMES, NAMES, fields, smooth_sample

import warpfold

torch = pytest.importorskip("torch")
autograd_config = pytest.importorskip("torch._functorch.config")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    need_torch(request.param).compiler.reset()
    with autograd_config.patch(enable_autograd_cache=False):
        yield request.param


def inputs(device, rows=7, name="sum", dtype=torch.float32):
    """A strided matrix, and ids and offsets for its axis 1."""
    x = torch.tensor(smooth_sample(name, rows), device=device).to(dtype).T
    ids = torch.tensor(CUTS["ids"][0]["by"] * 2, device=device)[:rows].clone()
    return x, ids, torch.tensor([1, 3, 3, 4, *range(6, rows)], device=device, dtype=torch.int32)


def assert_same(actual, wanted):
    torch.testing.assert_close(actual, wanted, rtol=0, atol=0, equal_nan=True)


def everything(x, ids, offsets):
    """Every function, and every kind of argument."""
    integers = (x * 50).to(torch.int8)
    return [
        *(f for name in NAMES for f in fields(getattr(warpfold, name)(x, 1, by=ids, groups=4))),
        *warpfold.meanvar(x, dim=-1, ddof=1, offsets=offsets, fill=-0.5),
        warpfold.l2(x[0], dtype="f8", by=ids, groups=offsets.shape[0]),
        warpfold.max(x, 1, offsets=[0, 0, 2], fill=float("-inf")),
        warpfold.argmax(integers // 40, 1, last_index=True, offsets=offsets, fill=99),
        warpfold.sum(integers, 1, torch.int16, by=ids, groups=3, fill=-1),
        warpfold.sum(integers, 1, float, offsets=offsets),
        warpfold.sum(x[:, :0], 1, by=[], groups=2),
    ]


class Everything(torch.nn.Module):
    def forward(self, x, ids, offsets):
        return everything(x, ids, offsets)


@pytest.mark.parametrize("name", NAMES)
def test_opcheck(device, name):
    warpfold.sum(torch.ones(1))
    x, ids, offsets = inputs(device)
    # Each op has one form by ids and one by offsets. The check takes a NaN for a difference.
    cut = (offsets, False, None) if name.startswith("nan") else (ids, True, 4)
    operator = getattr(torch.ops.warpfold, name).grouped
    torch.library.opcheck(operator, (x.requires_grad_(), *cut, 1, [1]))


def test_a_fill_may_be_a_tensor_that_numpy_cannot_read(device):
    x, fill = torch.ones(1, device=device), torch.tensor(-2, dtype=torch.bfloat16)
    assert warpfold.max(x, by=[1], fill=fill).tolist() == [-2, 1]


def test_opcheck_of_the_gather_in_gradients(device):
    warpfold.sum(torch.ones(1))
    x, ids = inputs(device)[0].requires_grad_(), torch.tensor([7, 0, 3, 0], device=device)
    torch.library.opcheck(torch.ops.warpfold.spread.default, (x, ids, 1))


@pytest.mark.parametrize("name", FLOAT_NAMES)
def test_gradcheck(device, name):
    x, ids, offsets = inputs(device, 7, name, torch.float64)
    cut = {"offsets": offsets} if name.startswith("nan") else {"by": ids, "groups": 4}

    def function(x):
        # Differences of the NaN or -inf that skipped elements leave are NaN.
        results = fields(getattr(warpfold, name)(x, 1, fill=0, **cut))[:6]
        return torch.stack(results).nan_to_num(0, 0, 0)

    x, modes = x.requires_grad_(), {"check_batched_grad": True, "fast_mode": True}
    assert torch.autograd.gradcheck(function, x, check_forward_ad=True, **modes)
    assert torch.autograd.gradgradcheck(function, x, check_fwd_over_rev=True, fast_mode=True)


def test_the_gradient_with_no_rows_or_no_groups(device):
    for rows, cut in [(0, {"by": [], "groups": 2}), (2, {"by": [-1, -1]}), (2, {"offsets": [1]})]:
        x = torch.ones(rows, device=device, requires_grad=True)
        for name in FLOAT_NAMES:
            total = fields(getattr(warpfold, name)(x, **cut))[0].sum()
            assert torch.autograd.grad(total, x)[0].tolist() == [0] * rows


def test_no_derivative_adds_floats_atomically(device):
    from torch.fx.experimental.proxy_tensor import make_fx

    x, ids, _ = inputs(device)

    def slope(x):
        return torch.func.grad(lambda x: warpfold.std(x, 1, by=ids, groups=2).square().sum())(x)

    code = make_fx(torch.func.grad(lambda x: slope(x).square().sum()))(x).code
    assert "warpfold.sum.grouped" in code
    assert not any(name in code for name in ("index_add", "scatter_add", "index_put"))


def test_compile_makes_one_graph_for_all_shapes(device):
    compiled = torch.compile(everything, backend="aot_eager", fullgraph=True, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for rows in (7, 9):
            assert_same(compiled(*inputs(device, rows)), everything(*inputs(device, rows)))


def test_a_compiled_backward_pass_serves_all_shapes(device):
    def loss(x, ids, offsets, groups):
        results = [f(x, 1, by=ids, groups=groups) for f in (warpfold.prod, warpfold.logsumexp)]
        results += warpfold.stats(x, 1, offsets=offsets, fill=0)[:6]
        return sum(result.nan_to_num(0, 0, 0).sum() for result in results)

    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for rows, groups in [(7, 4), (9, 11)]:
            x, *others = *inputs(device, rows), groups
            x.requires_grad_()
            slopes = [torch.autograd.grad(f(x, *others), x) for f in (compiled, loss)]
            torch.testing.assert_close(*slopes)


def test_a_fill_that_compile_makes_a_symbol_of(device):
    def function(x, fill):
        return warpfold.max(x, offsets=[0, 0], fill=fill)

    compiled = torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=True)
    for fill in (2, 3, 0.5, 1.5):
        assert compiled(torch.ones(2, device=device), fill).item() == fill


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_inductor(device, mode):
    if (device, mode) == ("cpu", "reduce-overhead"):
        pytest.skip("only a GPU has CUDA graphs")

    def step(x, ids, offsets):
        pooled = warpfold.mean(x, 1, offsets=offsets, fill=0)
        return pooled.sum() + warpfold.max(x * 1.7, 1, by=ids, groups=4, fill=0).sum()

    compiled = torch.compile(step, fullgraph=True, mode=mode)
    torch._dynamo.utils.counters.clear()
    for scale in range(1, 6):
        x, ids, offsets = inputs(device)
        x = (x * scale).requires_grad_()
        slopes = [torch.autograd.grad(f(x, ids, offsets), x)[0].clone() for f in (compiled, step)]
        torch.testing.assert_close(*slopes)
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]


def test_ids_that_cannot_be_counted(device):
    from torch.fx.experimental.proxy_tensor import make_fx

    def function(x, ids):
        return warpfold.sum(x, 1, by=ids)

    x, ids, _ = inputs(device)
    for call in [
        lambda: torch.compile(function, backend="eager", fullgraph=True)(x, ids),
        lambda: make_fx(function)(x, ids),
        lambda: torch.vmap(function)(x[None], ids[None]),
        lambda: function(x.to("meta"), ids.to("meta")),
    ]:
        with pytest.raises(Exception, match="by= needs groups="):
            call()
    # Outside a graph they can.
    assert_same(torch.compile(function, backend="eager")(x, ids), function(x, ids))
    assert torch.func.grad(lambda x, ids: function(x, ids).sum())(x, ids).sum() == 12


@pytest.mark.parametrize("strict", [False, True])
def test_export(device, strict):
    rows, bounds = torch.export.Dim("rows", max=1000), torch.export.Dim("bounds", min=3, max=1000)
    shapes = {"x": {1: rows}, "ids": {0: rows}, "offsets": {0: bounds}}
    program = torch.export.export(
        Everything(), inputs(device), dynamic_shapes=shapes, strict=strict
    )
    assert_same(program.module()(*inputs(device, 9)), everything(*inputs(device, 9)))


def test_a_saved_program_loads_and_has_gradients(device, tmp_path):
    class Greatest(torch.nn.Module):
        def forward(self, x, ids):
            return warpfold.max(x, by=ids, groups=2, fill=float("-inf"))

    example = torch.ones(2, device=device), torch.zeros(2, device=device, dtype=torch.int64)
    torch.export.save(torch.export.export(Greatest(), example), tmp_path / "greatest.pt2")
    printed = run_python(f"""
        import torch, warpfold
        x = torch.tensor([1.0, 2.0], device="{device}", requires_grad=True)
        y = torch.export.load("{tmp_path}/greatest.pt2").module()(x, torch.ones_like(x).long())
        print(*y.tolist(), *torch.autograd.grad(y[1], x)[0].tolist())
    """)
    assert printed == ["-inf", "2.0", "0.0", "1.0"]


def test_meta_tensors():
    def traits(results):
        return [(result.shape, result.dtype) for result in results]

    x, ids, offsets = (a.to("meta") for a in inputs("cpu"))
    assert traits(everything(x, ids, offsets)) == traits(everything(*inputs("cpu")))
    for keywords, message in [
        ({"by": ids[1:], "groups": 2}, "ids number 6"),
        ({"offsets": x[0]}, "must be integers"),
        ({"offsets": offsets[:0]}, "are empty"),
        ({"offsets": offsets, "groups": 1}, "4 segments, not 1"),
        ({"offsets": [0, 8]}, "outside an axis"),
        ({"offsets": offsets, "fill": 0.5}, "cannot hold"),
        ({"offsets": offsets, "axis": None}, "exactly one axis"),
    ]:
        with pytest.raises(ValueError, match=message):
            warpfold.argmax(x, **{"axis": 1, **keywords})


@pytest.mark.parametrize("batched", [(0, None, None), (0, 0, 0), (None, 0, 0)])
def test_vmap(device, batched):
    def with_gradient(x, ids, offsets):
        slope = torch.func.grad(lambda x: warpfold.l2(x, 1, by=ids, groups=4).sum())(x)
        return [slope, *everything(x, ids, offsets)]

    x, ids, offsets = first = inputs(device)
    changed = x * 1.5, ids.flip(0), offsets - 1
    second = [a if axis is None else b for a, b, axis in zip(first, changed, batched, strict=True)]
    both = [a if a is b else torch.stack([a, b]) for a, b in zip(first, second, strict=True)]
    pairs = zip(with_gradient(*first), with_gradient(*second), strict=True)
    assert_same(torch.vmap(with_gradient, batched)(*both), list(map(torch.stack, pairs)))


def test_ids_that_change_before_the_backward_pass(device):
    x, ids, _ = inputs(device)
    total = warpfold.sum(x.requires_grad_(), 1, by=ids).sum()
    ids += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        total.backward()


def test_a_cuda_graph_captures_both_passes():
    need_torch("cuda")
    (x, ids, offsets), graph = inputs("cuda"), torch.cuda.CUDAGraph()
    x.requires_grad_()

    def gradients():
        cuts = {"by": ids, "groups": 4}, {"offsets": offsets}
        results = [getattr(warpfold, name)(x, 1, **cut) for name in FLOAT_NAMES for cut in cuts]
        return [torch.autograd.grad(fields(result)[0].sum(), x)[0] for result in results]

    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        gradients()
    with torch.cuda.graph(graph):
        captured = gradients()
    ids.copy_(ids.flip(0))
    graph.replay()
    assert_same(captured, gradients())
