"""Other libraries, and fresh interpreters. A library or GPU that is missing shows as a skip."""

import os
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import numpy as np
import pytest

LIBRARIES = ["foreign-cpu", "torch-cpu", "jax-cpu", "torch-cuda", "cupy-cuda", "jax-cuda"]


class Foreign:
    """An array that is known only through DLPack and the array API standard."""

    def __init__(self, array):
        self.array = np.asarray(array)
        self.__dlpack__ = self.array.__dlpack__
        self.__dlpack_device__ = self.array.__dlpack_device__
        self.device = "cpu"

    def __array_namespace__(self):
        return SimpleNamespace(from_dlpack=lambda source: Foreign(np.from_dlpack(source)))

    def __getitem__(self, index):
        return Foreign(self.array[index])


def need_torch(device):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return torch


def need_cupy():
    cupy = pytest.importorskip("cupy")
    if not cupy.cuda.is_available():
        pytest.skip("needs a GPU")
    return cupy


def need_jax(device):
    jax = pytest.importorskip("jax")
    if device == "cuda" and jax.default_backend() != "gpu":
        pytest.skip("needs a GPU")
    return jax


def load(library):
    """How to move a NumPy array into a library, and back."""
    name, device = library.split("-")
    if name == "torch":
        torch = need_torch(device)
        put, get = lambda x: torch.tensor(x, device=device), lambda x: x.cpu().numpy()
    elif name == "cupy":
        put, get = need_cupy().asarray, need_cupy().asnumpy
    elif name == "jax":
        jax = need_jax(device)
        put, get = lambda x: jax.device_put(x, jax.devices(device)[0]), np.asarray
    else:
        put, get = Foreign, lambda x: x.array
    return SimpleNamespace(name=name, put=put, get=get)


def run_python(program, **environment):
    """What `program` prints in a new process, for a test that changes or ends its process."""
    command = [sys.executable, "-c", textwrap.dedent(program)]
    done = subprocess.run(
        command,
        check=False,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return done.stdout.split()
