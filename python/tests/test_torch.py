"""Eager calls on the many kinds of tensor."""

import pytest
from libraries import need_torch, run_python

import warpfold

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(params=["cpu", "cuda"])
def x(request):
    return need_torch(request.param).tensor([1.0, 5.0, 3.0], device=request.param)


def test_modes_that_only_watch_are_accepted(x):
    from torch.utils.flop_counter import FlopCounterMode

    for mode in (FlopCounterMode(display=False), torch.device("meta"), torch.inference_mode()):
        with mode:
            assert warpfold.sum(x).item() == 9


def test_a_result_that_needs_no_gradient(x):
    weights = torch.nn.Parameter(x)
    for mode in (torch.no_grad(), torch.inference_mode()):
        with mode:
            total = warpfold.sum(weights)
        assert (total.item(), total.requires_grad, type(total)) == (9, False, torch.Tensor)
    for tensor in (weights, weights * 2):
        for name, wanted in [("argmax", 1), ("nanargmin", 0), ("count_nonzero", 3), ("all", True)]:
            assert getattr(warpfold, name)(tensor).item() == wanted


class Wrapper(torch.Tensor):
    """Has no memory of its own, like the result of a functional `all_reduce`."""

    def __new__(cls, inner):
        wrapper = torch.Tensor._make_wrapper_subclass(
            cls,
            inner.shape,
            inner.stride(),
            inner.storage_offset(),
            dtype=inner.dtype,
            device=inner.device,
        )
        wrapper.inner = inner
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return cls(function(args[0].inner, *args[1:], **kwargs))


class Labelled(torch.Tensor):
    """Adds nothing to what its memory means."""


def test_subclasses(x):
    assert [warpfold.sum(each).inner.item() for each in (Wrapper(x), Wrapper(x)[1:])] == [9, 8]
    total = warpfold.sum(x.as_subclass(Labelled)[1:])
    assert (type(total), total.item()) == (Labelled, 8)


def test_a_result_is_like_pytorchs_own(x):
    def traits(tensor):
        resizable = tensor.untyped_storage().resizable()
        return tensor.shape, tensor.stride(), tensor.device, tensor.is_inference(), resizable

    cube = x.expand(2, 4, 3).contiguous()
    for mode in (torch.enable_grad, torch.inference_mode):
        for tensor, axis in [(cube, 1), (cube, (0, 1, 2)), (cube[:, :0], 0)]:
            for keep in (False, True):
                with mode():
                    ours = warpfold.sum(tensor, axis, keepdims=keep)
                    assert traits(ours) == traits(tensor.sum(axis, keepdim=keep))
    weights = torch.nn.Parameter(x.clone())
    warpfold.sum(cube, (0, 1)).mul_(weights).sum().backward()
    assert weights.grad.tolist() == [8, 40, 24]


def test_a_pytorch_from_before_the_exchange_api(x):
    printed = run_python(f"""
        import torch, warpfold
        if hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
            del torch.Tensor.__dlpack_c_exchange_api__
        print(*warpfold.sum(torch.arange(8, device="{x.device}").view(2, 4)[:, 1:], 0).tolist())
    """)
    assert printed == ["6", "8", "10"]


def test_tensors_without_dense_memory(x):
    zeros = torch._efficientzerotensor(3, device=x.device)
    nested = [
        torch.nested.nested_tensor([x, x[1:]], **options)
        for options in ({}, {"requires_grad": True}, {"layout": torch.jagged})
    ]
    for tensor in (zeros[1:], x.to_sparse(), x.to_sparse().requires_grad_(), *nested):
        with pytest.raises(TypeError, match="dense tensor"):
            warpfold.sum(tensor)
    # Sharded training frees a parameter in this way between its uses.
    for size in (8, 0):
        view = x.clone()[1:]
        view.untyped_storage().resize_(size)
        with pytest.raises(BufferError, match="freed or shrunk"):
            warpfold.sum(view)


def test_initial_in_types_that_numpy_lacks(x):
    total = warpfold.sum(x.bfloat16(), initial=2)
    assert (total.dtype, total.item()) == (torch.bfloat16, 11)
    assert warpfold.sum(x.to(torch.float8_e4m3fn), initial=1000).item() == 1009
    assert warpfold.max(x.to(torch.float8_e4m3fn), initial=1000).item() == 1000
