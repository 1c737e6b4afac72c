"""NumPy as a Framework."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from opsweep import _arrays, _core
from opsweep._backends.framework import Lender
from opsweep._core import Error


class Arrays:
    version = np.__version__
    has_strides = True
    is_mutable = True
    flushes: tuple[str, ...] = ()
    memory = "host"

    def __init__(self, device: str) -> None:
        if device not in ("", "cpu"):
            raise Error(f'NumPy has no device \'{device}\'; set framework to "torch" or "jax"')

    def check_support(self, tensor: _core.Tensor) -> None:
        """NumPy can view every row-major tensor."""

    @contextmanager
    def session(self, call: _core.Call) -> Iterator[Lender]:
        # Cases overflow on purpose, and a warning could be configured to raise.
        with np.errstate(all="ignore"):
            yield _arrays.as_numpy

    def to_host(self, result: object) -> object:
        # Arithmetic on arrays of rank 0 gives scalars.
        return np.asarray(result) if isinstance(result, np.generic) else result

    def wait(self, results: object) -> None:
        """NumPy is synchronous, so there is nothing to wait for."""

    def reported_arithmetic(self) -> list[str]:
        return []

    def check_device(self) -> None:
        """There is no device that could fail."""
