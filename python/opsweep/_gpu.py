"""Where a function of opsweep.ops runs when it is given CUDA tensors."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from opsweep import _arrays, _core
from opsweep._arrays import View, is_instance
from opsweep._core import Error

_DLPACK_CUDA = 2
# DLPack forbids CUDA's own name for the default stream, which is 0.
_DLPACK_DEFAULT_STREAM = 1


def gpu_of(array: Any) -> int | None:
    """The number of the NVIDIA GPU on which an array lies, if it does."""
    if is_instance(array, "torch", "Tensor"):  # Some of its devices have no name in DLPack.
        is_nvidia = array.is_cuda and sys.modules["torch"].version.hip is None
        return int(array.device.index) if is_nvidia else None
    if is_instance(array, "numpy", "ndarray") or not hasattr(array, "__dlpack_device__"):
        return None
    kind, number = array.__dlpack_device__()
    return int(number) if kind == _DLPACK_CUDA else None


class GpuArray:
    """A finished result in a GPU's memory, for any library's from_dlpack."""

    def __init__(self, shape: Sequence[int], dtype: str, device: int) -> None:
        self._tensor = _core.allocate_on_gpu(shape, dtype, device)
        self._device = device

    def __dlpack__(self, *, stream: object = None, **options: Any) -> Any:
        return self._tensor.dlpack(True, self._device).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_DLPACK_CUDA, self._device)


class Gpu:
    """The GPU of one call. PyTorch and CuPy have a current stream, on which the kernel is queued
    like one of their own. Any other library's arrays get the default stream, and the call waits."""

    def __init__(self, array: Any, device: int) -> None:
        self._device = device
        self._library = _library_with_streams(array)
        self._stream = 0
        if self._library == "torch":
            self._stream = sys.modules["torch"].cuda.current_stream(device).cuda_stream
        elif self._library == "cupy":
            with array.device:
                self._stream = sys.modules["cupy"].cuda.get_current_stream().ptr
        self._waits = self._library is None

    def view(self, array: Any) -> View:
        if gpu_of(array) != self._device:
            raise Error(f"it does not lie on GPU {self._device}, as the first operand does")
        # Another library might reuse the memory before the kernel has run.
        self._waits |= _library_with_streams(array) != self._library
        stream = self._stream or _DLPACK_DEFAULT_STREAM
        if is_instance(array, "torch", "Tensor"):
            with sys.modules["torch"].cuda.device(self._device):
                capsule = _arrays.detached(array).__dlpack__(stream=stream)
            return View(_core.Tensor.view_on_gpu(capsule), not array.requires_grad, array)
        tensor = _core.Tensor.view_on_gpu(array.__dlpack__(stream=stream))
        return View(tensor, writable=not is_instance(array, "jax", "Array"))

    def allocate_like(self, array: Any) -> Any:
        if is_instance(array, "torch", "Tensor"):
            return sys.modules["torch"].empty_like(array)
        tensor = self.view(array).tensor
        return self.allocate_as(array, list(tensor.shape), tensor.dtype)

    def allocate_as(self, array: Any, shape: list[int], dtype: str) -> Any:
        if is_instance(array, "torch", "Tensor"):
            return array.new_empty(shape, dtype=_arrays.torch_dtype(dtype))
        if is_instance(array, "cupy", "ndarray"):
            with array.device:
                return sys.modules["cupy"].empty(shape, _arrays.numpy_dtype(dtype))
        return GpuArray(shape, dtype, self._device)

    allocate_placed = allocate_as

    def compute(
        self,
        op: str,
        inputs: Sequence[_core.Tensor | None],
        outputs: Sequence[_core.Tensor | None],
        attributes: Mapping[str, float | str],
    ) -> None:
        place = (self._device, self._stream, self._waits)
        _core.compute_on_gpu(op, inputs, outputs, attributes, *place)


def _library_with_streams(array: object) -> str | None:
    if is_instance(array, "torch", "Tensor"):
        return "torch"
    return "cupy" if is_instance(array, "cupy", "ndarray") else None
