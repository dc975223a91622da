"""Telling a recorded call from one that only runs."""

from torch import _C


def is_tracing() -> bool:
    """Whether PyTorch is recording operations, to run them again. The cheap questions come first,
    and modes that only watch, such as the FLOP counter, pass."""
    if _C._is_tracing():
        return True
    if not (_C._len_torch_dispatch_stack() or _C._len_torch_function_stack()):
        return False
    modes = _C._TorchDispatchModeKey
    return _C._dispatch_tls_is_dispatch_key_included(_C.DispatchKey.PreDispatch) or any(
        _C._get_dispatch_mode(mode) for mode in (modes.PROXY, modes.FAKE, modes.FUNCTIONAL)
    )
