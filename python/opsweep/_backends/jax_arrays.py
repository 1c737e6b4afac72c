"""JAX as a Framework."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import jax
import numpy as np

from opsweep import _arrays, _core
from opsweep._backends.framework import Lender, is_irregular
from opsweep._core import Error, Unclaimed


class Arrays:
    version = str(jax.__version__)
    has_strides = False
    is_mutable = False

    def __init__(self, device: str) -> None:
        """`device` is PLATFORM[:INDEX], or empty for the one that JAX would choose."""
        platform, _, index = device.partition(":")
        try:
            self.device = jax.devices(platform or None)[int(index or 0)]
        except (RuntimeError, ValueError, IndexError) as error:
            raise Error(f"JAX cannot use the device '{device}': {error}") from None
        platform = self.device.platform
        # XLA keeps subnormals on a GPU, unless it is given --xla_gpu_ftz.
        self.flushes: tuple[str, ...] = () if platform == "gpu" else ("f64", "f32", "bf16")
        kind = str(self.device).partition(":")[0] if platform == "gpu" else platform
        self.memory = "host" if platform == "cpu" else f"{kind}:{self.device.id}"

    def check_support(self, tensor: _core.Tensor) -> None:
        if is_irregular(tensor):
            raise Unclaimed("JAX has no strides or storage offsets", "offsets")

    @contextmanager
    def session(self, call: _core.Call) -> Iterator[Lender]:
        with ExitStack() as settings:
            settings.enter_context(jax.default_device(self.device))

            def lend(tensor: _core.Tensor) -> Any:
                # Otherwise JAX silently narrows 64-bit types.
                if tensor.dtype in ("f64", "c128", "i64"):
                    settings.enter_context(jax.enable_x64())
                return jax.device_put(_arrays.as_numpy(tensor), self.device)

            yield lend

    def to_host(self, result: object) -> object:
        return np.asarray(result) if isinstance(result, jax.Array | np.generic) else result

    def wait(self, results: object) -> None:
        jax.block_until_ready(results)

    def reported_arithmetic(self) -> list[str]:
        return []

    def check_device(self) -> None:
        np.asarray(jax.device_put(np.ones(1, np.float32), self.device) + 1)
