"""warpfold.torch.clip_grad_norm_, beside PyTorch's."""

import math
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
from libraries import need_torch, run_python

torch = pytest.importorskip("torch")
clip_grad_norm_ = pytest.importorskip("warpfold.torch").clip_grad_norm_


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    need_torch(request.param)
    return request.param


def with_gradients(gradients):
    parameters = [torch.zeros_like(gradient).requires_grad_() for gradient in gradients]
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient.clone()
    return parameters


def assert_like_pytorch(gradients, *arguments, **tolerance):
    ours, theirs = with_gradients(gradients), with_gradients(gradients)
    unused = torch.ones(2, requires_grad=True)
    actual = clip_grad_norm_(iter([unused, *ours]), *arguments)
    wanted = torch.nn.utils.clip_grad_norm_(theirs, *arguments)
    torch.testing.assert_close(
        [actual, *(p.grad for p in ours)], [wanted, *(p.grad for p in theirs)], **tolerance
    )


@pytest.mark.parametrize("norm_type", [1, 2.0, "inf", 3, -math.inf])
def test_it_does_what_pytorch_does(device, norm_type):
    torch.manual_seed(0)
    gradients = [torch.randn(shape, device=device) for shape in [(5, 7), (), (300,)]]
    for max_norm in (0.5, 1e6):
        assert_like_pytorch(gradients, max_norm, norm_type)
    assert_like_pytorch([gradients[0].double(), gradients[2]], 0.5, norm_type, rtol=1e-5, atol=0)
    assert_like_pytorch([a.bfloat16() for a in gradients], 0.5, norm_type, True, False)
    assert_like_pytorch([gradients[0] * 1j], 0.5, norm_type)
    assert_like_pytorch([], 0.5, norm_type)


def test_gradients_on_the_cpu_and_on_cuda():
    x = need_torch("cuda").tensor([3.0, 4.0])
    for norm_type in (1, 2, "inf"):
        assert_like_pytorch([x.cuda(), x * 2, x.cuda() * 3], 1, norm_type)
        assert_like_pytorch([x, x.cuda() * 2], 1, norm_type)


def test_a_norm_whose_square_is_out_of_range(device):
    (parameter,) = with_gradients([torch.tensor([3.0, 4.0], device=device) * 2.0**100])
    assert clip_grad_norm_(parameter, 5).item() == 5 * 2.0**100
    assert parameter.grad.tolist() == pytest.approx([3, 4])


def test_errors_and_warnings(device):
    parameters = with_gradients([torch.tensor([1, math.inf], device=device)])
    messages = []
    for clip in (clip_grad_norm_, torch.nn.utils.clip_grad_norm_):
        with pytest.raises(RuntimeError, match="non-finite") as raised:
            clip(parameters, 1, error_if_nonfinite=True)
        with pytest.warns(UserWarning, match="empty generator") as warned:
            clip((p for p in []), 1)
        messages.append((str(raised.value), str(warned[0].message)))
    assert messages[0] == messages[1]
    assert parameters[0].grad[0] == 1
    assert clip_grad_norm_(parameters, 1).isinf()


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_it_can_be_compiled(device):
    parameters = with_gradients([torch.tensor(x, device=device) for x in ([3.0], [4.0, 12.0])])
    compiled = torch.compile(clip_grad_norm_, backend="aot_eager", fullgraph=True)
    assert compiled(parameters, 6.5).item() == 13
    assert parameters[1].grad.tolist() == pytest.approx([2, 6])


def test_it_does_not_wait_for_cuda():
    parameters = with_gradients([need_torch("cuda").tensor([3.0, 4.0], device="cuda")])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        norm = clip_grad_norm_(parameters, 2.5)
    graph.replay()
    assert norm.item() == 5
    assert parameters[0].grad.tolist() == pytest.approx([1.5, 2])


WORKER = """
    import numpy as np, torch, torch.distributed as dist
    from warpfold.torch import clip_grad_norm_

    rank = {rank}
    dist.init_process_group("gloo", "file://{folder}/store", world_size=2, rank=rank)
    x = torch.from_numpy(np.load("{folder}/x.npy")).to("{device}")

    def clip(shards, norm_type=2):
        parameters = [torch.zeros_like(shard).requires_grad_() for shard in shards[rank]]
        for parameter, shard in zip(parameters, shards[rank]):
            parameter.grad = shard.clone()
        norm = clip_grad_norm_(parameters, 1, norm_type, group=dist.group.WORLD)
        for parameter, shard in zip(parameters, shards[rank]):
            torch.testing.assert_close(parameter.grad, (shard / norm.item()).to(shard.dtype))
        return f"{{norm.dtype}}:{{norm.item().hex()}}"

    for norm_type in (1, 2, "inf"):
        print(clip([[x], []], norm_type))
        print(clip([x[::2].split(70), [x[1::2]]], norm_type))
        print(clip([[x[:10].bfloat16()], [x[10:500].cpu(), x[500:]]], norm_type))
    print(clip([[x[:10].bfloat16()], [x[10:].double()]], 1), clip([[], []]))
    for shards, norm_type in [([[x * 1j], [x]], 2), ([[x], [x]], 3), ([[x], [x]], 1 + rank)]:
        try:
            clip(shards, norm_type)
        except (TypeError, ValueError) as error:
            print(str(error).startswith("with group="))
    dist.destroy_process_group()
"""


def test_sharded_gradients_have_one_norm(device, tmp_path):
    rng = np.random.default_rng(5)
    x = np.ldexp(rng.standard_normal(1000, np.float32), rng.integers(-20, 20, 1000))
    x[:10] = range(10)
    np.save(tmp_path / "x.npy", x)

    def work(rank):
        program = WORKER.format(rank=rank, folder=tmp_path, device=device)
        return run_python(program, GLOO_SOCKET_IFNAME="lo")

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(work, range(2))
    exact = [abs(Fraction(value)) for value in x.tolist()]
    norms = [sum(exact), math.sqrt(sum(value**2 for value in exact)), max(exact)]
    wanted = [f"torch.float32:{float(np.float32(float(n))).hex()}" for n in norms for _ in range(3)]
    wanted += [f"torch.float64:{float(sum(exact)).hex()}", "torch.float32:0x0.0p+0", *["True"] * 3]
    assert first == second == wanted
