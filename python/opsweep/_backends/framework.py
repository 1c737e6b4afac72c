"""How the engine's tensors become a framework's arrays, and its results come back."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from importlib import import_module
from typing import Any, Protocol

from opsweep import _arrays, _core
from opsweep._core import Error

FRAMEWORKS = ("numpy", "torch", "jax")

Lender = Callable[[_core.Tensor], Any]


class Framework(Protocol):
    version: str
    has_strides: bool
    is_mutable: bool
    flushes: tuple[str, ...]
    """The types whose subnormals the framework itself turns into zero."""
    memory: str
    """Where its arrays lie: "host", or a device such as "cuda:0"."""

    def check_support(self, tensor: _core.Tensor) -> None:
        """Raises Unsupported if no array can stand for this row-major tensor."""

    def session(self, call: _core.Call) -> AbstractContextManager[Lender]:
        """A context manager around one call. It yields the function that turns a tensor into an
        array. Writes to those arrays have reached the tensors by the time it exits."""

    def to_host(self, result: object) -> object:
        """Copies a result to the CPU. Anything but this framework's arrays is returned as is."""

    def wait(self, results: object) -> None:
        """Blocks until a kernel's results have been computed."""

    def reported_arithmetic(self) -> list[str]:
        """What the framework's own switches allow on its device."""

    def check_device(self) -> None:
        """Raises an exception of any kind if the device can do no more work."""


def is_irregular(tensor: _core.Tensor) -> bool:
    """Whether it is an array with strides or an offset that a fresh allocation would not have."""
    if not tensor.is_strided or tensor.size == 0:
        return False
    return not tensor.is_contiguous or tensor.storage()[1] != 0


def is_out_of_memory(error: BaseException) -> bool:
    """Covers every framework, since a function may use several. CuPy's error is a MemoryError."""
    text = str(error).lower()
    if _arrays.is_instance(error, "jax.errors", "JaxRuntimeError"):
        # Too much shared memory is the kernel's fault: it would fail on an empty device too.
        is_exhausted = text.startswith("resource_exhausted") and "shared memory" not in text
        return is_exhausted or "out of memory allocating" in text
    return (
        isinstance(error, MemoryError)
        or _arrays.is_instance(error, "torch.cuda", "OutOfMemoryError")
        or (isinstance(error, RuntimeError) and "defaultcpuallocator: can't allocate" in text)
    )


def open_framework(name: str, device: str) -> Framework:
    """Imports the framework. Raises Error if it is not installed or lacks the device."""
    try:
        module = import_module(f"opsweep._backends.{name}_arrays")
    except ImportError as error:
        raise Error(f"cannot import {name}: {error}") from None
    framework: Framework = module.Arrays(device)
    return framework
