"""PyTorch as a Framework."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from opsweep import _core
from opsweep._arrays import torch_dtype
from opsweep._backends.framework import Lender
from opsweep._core import Error, Unclaimed, Unsupported
from opsweep._graph.switches import reported_arithmetic


class Arrays:
    version = str(torch.__version__)
    has_strides = True
    is_mutable = True
    flushes: tuple[str, ...] = ()

    def __init__(self, device: str) -> None:
        try:
            self._device = torch.empty(0, device=device or "cpu").device
            self.check_device()
        except Exception as error:  # The type depends on the device and the build.
            reason = str(error).partition("\n")[0]
            raise Error(f"PyTorch cannot use the device '{device}': {reason}") from None
        self.memory = "host" if self._device.type == "cpu" else str(self._device)

    def check_support(self, tensor: _core.Tensor) -> None:
        if any(stride < 0 for stride in tensor.strides):
            raise Unclaimed("PyTorch has no negative strides", "negative strides")
        if self.memory == "host":
            return
        if tensor.is_sparse and self._device.type != "cuda":
            raise Unclaimed(
                f"{self._device} would get all that the strides span", "room for far strides"
            )
        try:
            torch.empty(0, dtype=torch_dtype(tensor.dtype), device=self._device)
        except TypeError:  # As for f64 on Apple's GPUs.
            raise Unsupported(f"{self._device} has no {tensor.dtype}") from None

    @contextmanager
    def session(self, call: _core.Call) -> Iterator[Lender]:
        mirrors = []

        def mirror_of(host: Any) -> Any:
            mirror = host.to(self._device, copy=self.memory != "host")
            if mirror is not host:
                mirrors.append((host, mirror))
            return mirror

        # On CUDA, the whole allocation is copied, guard zones included. Other devices cannot make
        # one storage a slice of another.
        whole = None
        if self.memory.startswith("cuda") and len(call.memory) > 0:
            whole = torch.frombuffer(call.memory, dtype=torch.uint8)
            on_device = torch.empty_like(whole, device=self._device)
            for first, size in call.used_memory:
                part = slice(first, first + size)
                mirrors.append((whole[part], on_device[part].copy_(whole[part])))
            whole_mirror = on_device.untyped_storage()

        def lend(tensor: _core.Tensor) -> Any:
            dtype = torch_dtype(tensor.dtype)
            if tensor.size == 0:
                return torch.empty(tensor.shape, dtype=dtype, device=self._device)
            # The whole storage moves to a device, so that strides, offset and poison go along.
            storage, first_byte = tensor.storage()
            host = torch.frombuffer(storage, dtype=dtype)
            if whole is None:
                mirror = mirror_of(host)
            else:
                start = host.data_ptr() - whole.data_ptr()
                own = whole_mirror[start : start + len(storage)]
                mirror = torch.empty(0, dtype=dtype, device=self._device).set_(own)
            offset = first_byte // host.element_size()
            return mirror.as_strided(tensor.shape, tensor.strides, offset).detach()

        yield lend
        self.wait(None)
        for host, mirror in mirrors:
            host.copy_(mirror)

    def to_host(self, result: Any) -> object:
        if not isinstance(result, torch.Tensor):
            return result
        # Autograd's efficient zeros have no memory until they are cloned.
        result = result.detach().cpu().resolve_neg().resolve_conj()
        return result.clone() if result._is_zerotensor() else result

    def wait(self, results: object) -> None:
        """Waits for every stream, since a kernel may use its own."""
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)
        elif self._device.type != "cpu":
            self.check_device()

    def reported_arithmetic(self) -> list[str]:
        return reported_arithmetic(self._device)

    def check_device(self) -> None:
        torch.ones(1, device=self._device).cpu()
