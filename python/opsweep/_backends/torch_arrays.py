"""PyTorch as a Framework."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from opsweep import _core
from opsweep._arrays import LONG_DTYPE_NAMES
from opsweep._backends.framework import Lender
from opsweep._core import Error, Unsupported


class Arrays:
    version = str(torch.__version__)
    has_strides = True
    is_mutable = True
    flushes: tuple[str, ...] = ()

    def __init__(self, device: str) -> None:
        try:
            self._device = torch.device(device or "cpu")
            torch.zeros(1, device=self._device).cpu()
        except Exception as error:  # The type depends on the device and the build.
            reason = str(error).partition("\n")[0]
            raise Error(f"PyTorch cannot use the device '{device}': {reason}") from None

    def check_support(self, tensor: _core.Tensor) -> None:
        if any(stride < 0 for stride in tensor.strides):
            raise Unsupported("PyTorch has no negative strides")

    @contextmanager
    def session(self) -> Iterator[Lender]:
        mirrors = []

        def lend(tensor: _core.Tensor) -> Any:
            dtype = getattr(torch, LONG_DTYPE_NAMES[tensor.dtype])
            if tensor.size == 0:
                return torch.empty(tensor.shape, dtype=dtype, device=self._device)
            # The whole storage moves to a device, so that strides, offset and poison go along.
            storage, first_byte = tensor.storage()
            host = torch.frombuffer(storage, dtype=dtype)
            mirror = host.to(self._device)
            if mirror is not host:
                mirrors.append((host, mirror))
            offset = first_byte // host.element_size()
            return mirror.as_strided(tensor.shape, tensor.strides, offset).detach()

        yield lend
        for host, mirror in mirrors:
            host.copy_(mirror)

    def to_host(self, result: Any) -> object:
        if not isinstance(result, torch.Tensor):
            return result
        # Autograd's efficient zeros have no memory until they are cloned.
        result = result.detach().cpu().resolve_neg().resolve_conj()
        return result.clone() if result._is_zerotensor() else result
