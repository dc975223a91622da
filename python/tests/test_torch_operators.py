"""The operators, under PyTorch's own checks and under each of its tracers and transforms."""

import numpy as np
import pytest
from libraries import need_torch, run_python
from reference import FLOAT_NAMES, NAMES, fields, sample

import warpfold

torch = pytest.importorskip("torch")
autograd_config = pytest.importorskip("torch._functorch.config")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    need_torch(request.param).compiler.reset()
    # This cache's key is the forward graph, so it would hide a change to a gradient's rule.
    with autograd_config.patch(enable_autograd_cache=False):
        yield request.param


def tensor(name, device, shape=(3, 4, 2), dtype=torch.float32):
    return torch.tensor(sample(name, shape), device=device).to(dtype)


def views(name, device, dtype):
    """Inputs that require a gradient, with their axes: strided, empty, and of rank 0."""
    x = tensor(name, device, (3, 4, 2), dtype)
    cases = [(x.transpose(0, 2)[:, ::2], (2, 0)), (x[:0], (1,)), (x[0, 0, 1], None)]
    if name.endswith("absmax") or not any(map(name.count, ["min", "max"])):
        cases.append((x[:, :0], (1,)))
    return [(view.detach().requires_grad_(), axes) for view, axes in cases]


def assert_same(actual, wanted):
    torch.testing.assert_close(actual, wanted, rtol=0, atol=0, equal_nan=True)


def everything(x):
    """Every function, and every kind of argument."""
    integers = (x * 50).to(torch.int8)
    return [
        *(field for name in NAMES for field in fields(getattr(warpfold, name)(x, 1))),
        warpfold.sum(x),
        warpfold.std(x, dim=(-1, 0), keepdim=True, correction=1),
        warpfold.mean(x.bfloat16().mT, [0], torch.float32),
        warpfold.l2(x, range(2), "f8"),
        warpfold.argmax(integers // 40, 0, last_index=True),
        warpfold.max(x, 0, initial=1.25),
        warpfold.sum(x, 1, keepdims=True, initial=2),
        warpfold.sum(integers, 1, torch.int16),
        warpfold.prod(integers, 0, float),
        warpfold.sum(x, 0, out=x.new_empty(x.shape[1:], dtype=torch.float64)),
    ]


class Everything(torch.nn.Module):
    def forward(self, x):
        return everything(x)


@pytest.mark.parametrize("name", NAMES)
def test_opcheck(device, name):
    # If PyTorch was imported after warpfold, the first call registers the operators.
    warpfold.sum(torch.ones(1))
    operator = getattr(torch.ops.warpfold, name).default
    for x, axes in views(name, device, torch.float32):
        # It would take a NaN, in an input or in the result of nothing, for a difference.
        x = x.detach().nan_to_num_(0.5).requires_grad_()
        checks = ["test_schema", "test_autograd_registration", "test_faketensor"]
        if not any(field.isnan().any() for field in fields(operator(x, axes))):
            checks.append("test_aot_dispatch_dynamic")
        torch.library.opcheck(operator, (x, axes), test_utils=checks)


@pytest.mark.parametrize("name", FLOAT_NAMES)
def test_gradcheck(device, name):
    for x, axes in views(name, device, torch.float64):

        def function(x, axes=axes):
            # Differences of the NaN or -inf that no elements give are NaN.
            return [field.nan_to_num() for field in fields(getattr(warpfold, name)(x, axes))[:6]]

        batched = {"check_batched_grad": x.numel() > 0}
        assert torch.autograd.gradcheck(function, x, check_forward_ad=True, **batched)
        assert torch.autograd.gradgradcheck(function, x, check_fwd_over_rev=True, fast_mode=True)


def test_compile_makes_one_graph_for_all_shapes(device):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    compiled = torch.compile(everything, backend=backend, fullgraph=True, dynamic=True)
    for shape in [(3, 4, 5), (6, 2, 7)]:
        x = tensor("sum", device, shape)
        assert_same(compiled(x), everything(x))
    (graph,) = graphs
    assert torch.ops.warpfold.nanl2.default in [node.target for node in graph.graph.nodes]


def test_a_compiled_backward_pass_serves_all_shapes(device):
    def loss(x):
        names = [name for name in FLOAT_NAMES if not name.startswith("nan")]
        return sum(f.sum() for name in names for f in fields(getattr(warpfold, name)(x, (0, 2))))

    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for shape in [(3, 4, 5), (6, 2, 7)]:
            x = tensor("sum", device, shape).requires_grad_()
            torch.testing.assert_close(*(torch.autograd.grad(f(x), x) for f in (compiled, loss)))


def test_a_size_that_depends_on_the_data(device):
    def loss(x):
        return sum(function(x[x > 0]) for function in (warpfold.l2, warpfold.max, warpfold.mean))

    x = torch.tensor([3.0, -1.0, 4.0], device=device, requires_grad=True)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        torch.compile(loss, backend="aot_eager", fullgraph=True)(x).backward()
    assert x.grad.tolist() == pytest.approx([0.6 + 0.5, 0, 0.8 + 1 + 0.5])


def test_compiled_autograd_follows_an_eager_call(device):
    x = torch.tensor([3.0, 4.0], device=device, requires_grad=True)
    length = warpfold.l2(x)
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="aot_eager")):
        length.backward()
    assert x.grad.tolist() == pytest.approx([0.6, 0.8])


def test_a_pytorch_from_before_the_operators(device):
    printed = run_python(f"""
        import torch
        del torch.library.register_vmap
        import warpfold
        x = torch.tensor([3.0, 4.0], device="{device}")
        print(warpfold.l2(x).item(), torch.compile(lambda x: warpfold.l2(x * 2), backend="eager")(x).item())
        try:
            warpfold.l2(x.requires_grad_())
        except TypeError as error:
            print("PyTorch 2.5 or later" in str(error))
    """)
    assert printed == ["5.0", "10.0", "True"]


def test_arguments_that_compile_makes_symbols_of(device):
    def function(x, axis, ddof, initial):
        return warpfold.var(x, axis, ddof=ddof), warpfold.max(x, axis, initial=initial)

    compiled = torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=True)
    x = tensor("sum", device)
    for arguments in [(2, 1, 2), (1, 0.5, 1.25), (1, 1.5, 1.125)]:
        assert_same(compiled(x, *arguments), function(x, *arguments))


def test_axes_in_an_array_break_the_graph(device):
    compiled = torch.compile(lambda x: warpfold.sum(x, np.arange(2)), backend="aot_eager")
    assert compiled(torch.ones(2, 3, 2, device=device)).tolist() == [6, 6]


def test_every_function_can_be_compiled_by_itself(device):
    x = tensor("sum", device)
    for function in (getattr(warpfold, name) for name in NAMES):
        assert_same(torch.compile(function, backend="eager", fullgraph=True)(x), function(x))


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_inductor(device, mode):
    if (device, mode) == ("cpu", "reduce-overhead"):
        pytest.skip("only a GPU has CUDA graphs")

    def step(x):
        return warpfold.logsumexp(x, -1), warpfold.l2(x.T, 1), *warpfold.minmax(x, 0)

    def run(function, x):
        results = function(x)
        total = sum(result.sum() for result in results)
        return [result.clone() for result in results], torch.autograd.grad(total, x)[0].clone()

    compiled = torch.compile(step, fullgraph=True, mode=mode)
    torch._dynamo.utils.counters.clear()
    # A CUDA graph is warmed up, then recorded, and then replayed.
    for scale in range(1, 6):
        x = (tensor("sum", device, (16, 3000)) * scale).requires_grad_()
        (actual, gradient), (wanted, eager_gradient) = run(compiled, x), run(step, x)
        assert_same(actual, wanted)
        torch.testing.assert_close(gradient, eager_gradient)
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]


def test_inductor_finds_the_extreme_of_an_array_that_it_computes_again(device):
    x = tensor("sum", device, (8, 50), torch.bfloat16).requires_grad_()
    torch.compile(lambda x: warpfold.max(x * 1.7, 1), fullgraph=True)(x).sum().backward()
    torch.testing.assert_close(x.grad.sum(1), x.new_full((8,), 1.7))


def test_the_first_call_of_a_process_is_compiled(device):
    printed = run_python(f"""
        import warpfold, torch
        torch._dynamo.config.error_on_recompile = True
        compiled = torch.compile(lambda x: warpfold.l2(x), backend="aot_eager", fullgraph=True)
        x = torch.tensor([3.0, 4.0], device="{device}")
        print(compiled(x).item(), warpfold.l2(x).item(), warpfold.l2([5]), compiled(x).item())
    """)
    assert printed == ["5.0"] * 4


def test_a_whole_step_with_graph_breaks(device):
    @torch.compile(backend="aot_eager")
    def step(x):
        for function in (warpfold.l2, warpfold.max):
            function(x).backward()
        return x.grad

    x = torch.tensor([3.0, 4.0], device=device, requires_grad=True)
    assert step(x).tolist() == pytest.approx([0.6, 1.8])


@pytest.mark.parametrize("strict", [False, True])
def test_export(device, strict):
    shapes = {"x": {0: torch.export.Dim("batch", max=1000)}}
    example, x = tensor("sum", device), tensor("sum", device, (5, 4, 2))
    program = torch.export.export(Everything(), (example,), dynamic_shapes=shapes, strict=strict)
    assert_same(program.module()(x), everything(x))


def test_a_saved_program_loads_and_has_gradients(device, tmp_path):
    class Length(torch.nn.Module):
        def forward(self, x):
            return warpfold.l2(x)

    program = torch.export.export(Length(), (torch.ones(2, device=device),))
    torch.export.save(program.run_decompositions(), tmp_path / "length.pt2")
    printed = run_python(f"""
        import torch, warpfold
        x = torch.tensor([0.0, -2.0], device="{device}", requires_grad=True)
        torch.export.load("{tmp_path}/length.pt2").module()(x).backward()
        print(*x.grad.tolist())
    """)
    assert printed == ["0.0", "-1.0"]


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_other_tracers(device):
    from torch.fx.experimental.proxy_tensor import make_fx

    example, x = tensor("sum", device), tensor("sum", device).flip(0) * 1.5
    traced = [make_fx(everything, tracing_mode=mode)(example) for mode in ("real", "symbolic")]
    traced += [
        make_fx(everything, pre_dispatch=True)(example),
        torch.func.functionalize(everything),
    ]
    traced.append(torch.jit.trace(everything, example))
    for function in traced:
        assert_same(function(x), everything(x))
    # The input of the sum is a plain tensor from outside the trace.
    assert_same(make_fx(lambda y: y + warpfold.sum(x))(example)(x), x + warpfold.sum(x))


def test_meta_tensors():
    def traits(results):
        return [(result.shape, result.dtype) for result in results]

    x = tensor("sum", "cpu")
    results = everything(x.to("meta"))
    assert traits(results) == traits(everything(x)) and all(result.is_meta for result in results)
    with pytest.raises(ValueError, match="no elements"):
        warpfold.max(x[:0].to("meta"), 0)
    with pytest.raises(IndexError, match="out of bounds"):
        warpfold.sum(x.to("meta"), 3)
    with pytest.raises(TypeError, match="complex64"):
        warpfold.max(x.to("meta", torch.complex64))


def test_vmap(device):
    x = tensor("sum", device, (3, 2, 4, 5))
    wanted = [torch.stack(each) for each in zip(*map(everything, x.unbind(1)), strict=True)]
    assert_same(torch.vmap(everything, 1)(x), wanted)
    assert_same(torch.vmap(torch.vmap(warpfold.l1))(x[..., 0, 0]), x[..., 0, 0].abs())


def test_transforms_inside_compile(device):
    x, each = tensor("sum", device), torch.vmap(torch.func.grad(lambda x: warpfold.l2(x)))
    compiled = torch.compile(each, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(compiled(x), x / x.norm(dim=(1, 2), keepdim=True))


def test_a_tangent_passes_under_no_grad(device):
    from torch.autograd import forward_ad

    x = torch.tensor([1.0, 5.0, 3.0], device=device)
    with forward_ad.dual_level(), torch.no_grad():
        dual = forward_ad.make_dual(x, x + 1)
        assert forward_ad.unpack_dual(warpfold.max(dual)).tangent.item() == 6
        assert warpfold.argmax(dual).item() == 1


def test_autocast_checkpoints_out_and_changes_in_place(device):
    from torch.utils.checkpoint import checkpoint

    x = torch.tensor([3.0, 4.0], device=device, dtype=torch.bfloat16, requires_grad=True)
    with torch.autocast(device, torch.bfloat16):
        length = checkpoint(warpfold.l2, x, use_reentrant=False)
        assert length.dtype == torch.bfloat16
        length.mul_(5).backward()
    warpfold.sumsq(x, out=x.new_empty(())).backward()
    assert x.grad.tolist() == [9, 12]
    length = warpfold.l2(changed := x * 1)
    changed += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        length.backward()


def test_a_sum_or_mean_does_not_keep_its_input(device):
    x = torch.ones(4, device=device, requires_grad=True)
    total = warpfold.sum(changed := x * 1) + warpfold.mean(changed)
    changed += 1
    total.backward()
    assert x.grad.tolist() == [1.25] * 4


def test_a_cuda_graph_captures_both_passes():
    need_torch("cuda")
    x, graph = tensor("sum", "cuda", (8, 5000)).requires_grad_(), torch.cuda.CUDAGraph()

    def gradients():
        results = [fields(getattr(warpfold, name)(x, 1))[0] for name in FLOAT_NAMES]
        return [torch.autograd.grad(result.sum(), x)[0] for result in results]

    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        gradients()
    with torch.cuda.graph(graph):
        captured = gradients()
    x.detach().mul_(1.5)
    graph.replay()
    assert_same(captured, gradients())
