"""The tensors that a reference sees while it is traced."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import torch

from opsweep._graph.errors import UntraceableError
from opsweep._graph.memory import Geometry, Storage
from opsweep._graph.values import Value

if TYPE_CHECKING:
    from opsweep._graph.recording import Recording


class Symbolic(torch.Tensor):  # type: ignore[misc]
    """Has no memory. Unlike a meta tensor it claims a real device, so autocast applies to it."""

    recording: Recording
    contents: Storage
    geometry: Geometry

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def make(recording: Recording, contents: Storage, geometry: Geometry, dtype: Any) -> Symbolic:
        if torch.is_inference_mode_enabled():  # A view of a normal tensor must be normal too.
            with torch.inference_mode(False):
                return Symbolic.make(recording, contents, geometry, dtype)
        tensor: Symbolic = torch.Tensor._make_wrapper_subclass(
            Symbolic, *geometry, dtype=dtype, device=recording.device
        )
        tensor.recording, tensor.contents, tensor.geometry = recording, contents, geometry
        return tensor

    def read(self) -> Value:
        return self.contents.read(self.geometry)

    def become(self, other: Symbolic) -> None:
        """For operators that change a tensor's shape or storage in place."""
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            self.data = other
        self.contents, self.geometry = other.contents, other.geometry

    def after_trace(self) -> Any:
        """A real tensor, for a reference that caches a table such as a mask between calls."""
        if not self.recording.is_constant(self):
            raise UntraceableError(
                "the reference kept a tensor from an earlier trace that depends on its inputs"
            )
        return self.recording.evaluate(self).to(self.recording.device)

    def __repr__(self) -> str:
        return f"<traced tensor of shape {self.geometry.shape}>"

    @classmethod
    def __torch_dispatch__(cls, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = map_tensors(
            lambda x: x.after_trace() if isinstance(x, Symbolic) else x, (args, kwargs or {})
        )
        return op(*args, **kwargs)


def map_tensors(function: Callable[[Any], Any], nest: Any) -> Any:
    if isinstance(nest, torch.Tensor):
        return function(nest)
    if type(nest) in (tuple, list):
        return type(nest)([map_tensors(function, each) for each in nest])
    if type(nest) is dict:
        return {key: map_tensors(function, each) for key, each in nest.items()}
    if isinstance(nest, tuple) and hasattr(nest, "n_fields"):  # Such as the result of torch.max.
        return tuple(map_tensors(function, each) for each in nest)
    return nest


def tensors_in(nest: Any) -> Iterator[Any]:
    if isinstance(nest, torch.Tensor):
        yield nest
    elif isinstance(nest, tuple | list | dict):
        for each in nest.values() if isinstance(nest, dict) else nest:
            yield from tensors_in(each)
