"""Telling a recorded call from one that only runs."""

from typing import Any

from torch import _C, SymFloat, SymInt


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


def constant(number: Any) -> Any:
    """`number`, or its value if a tracer has made a symbol of it."""
    if isinstance(number, SymInt | SymFloat):
        return int(number) if isinstance(number, SymInt) else float(number)
    return number
