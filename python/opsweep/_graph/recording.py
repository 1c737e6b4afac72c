"""The state of one trace: its graph so far, its inputs, and what is known of their values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import torch
from torch.utils._python_dispatch import _disable_current_modes

from opsweep import _arrays
from opsweep._graph.errors import UntraceableError, calling_line
from opsweep._graph.memory import Geometry, Storage
from opsweep._graph.symbolic import Symbolic
from opsweep._graph.tensors import GRAPH_DTYPES, dtype_name, to_native
from opsweep._graph.values import Emitter, Value

# Offsets, lengths and page tables fit. Larger integer tensors are data.
_MOST_FIXED_ELEMENTS = 1 << 20


class Recording:
    def __init__(self, tensors: Sequence[Any], device: Any) -> None:
        self.emitter = Emitter()
        self.device = device
        self.failure: UntraceableError | None = None
        """Kept, since the reference or PyTorch may catch it."""
        self.called = ""
        """The function of PyTorch's that is running."""
        self.operator_dtype: str | None = None
        """Set inside an operator of several steps."""
        self.fused_gradients: dict[int, str] = {}
        """That dtype, by the sequence numbers of the autograd nodes that such steps made."""
        self.recurrent_gradients: list[range] = []
        """The sequence numbers of the autograd nodes that recurrent layers made."""
        self.fixed: set[int] = set()
        self.repacked: set[Storage] = set()
        """Those of inputs whose strides have gaps or repeats, which their stand-ins lack."""
        self._given = len(tensors)
        self._tensors: list[Any] = []
        self._tables = 0  # As sources. Lowerings add them without telling their results.
        self._stand_ins: dict[int, tuple[Any, Symbolic]] = {}
        self._evaluated: dict[tuple[Storage, int], Any] = {}
        self.inputs = [self._add_input(tensor) for tensor in tensors]

    @property
    def captured(self) -> list[Any]:
        return self._tensors[self._given :]

    def refuse(self, name: str, reason: str) -> NoReturn:
        called = self.called.partition(".")[0]  # An ATen operator's name ends in its overload.
        if called and called.strip("_") != name.rpartition(".")[2].strip("_"):
            name = f"{called} ({name})"
        self.failure = self.failure or UntraceableError(
            f"cannot trace {name}{calling_line()}: it {reason}"
        )
        raise self.failure

    @contextmanager
    def fused(self, dtype: str) -> Iterator[None]:
        """What is traced inside is one operator, unless it is already part of one."""
        if self.operator_dtype:
            yield
            return
        self.operator_dtype = dtype
        self.emitter.builder.set_fused(True)
        try:
            yield
        finally:
            self.operator_dtype = None
            self.emitter.builder.set_fused(False)

    @contextmanager
    def recurrent(self) -> Iterator[None]:
        """cuDNN has a switch of its own for the precision of the products inside."""
        self.emitter.builder.set_recurrent(True)
        try:
            yield
        finally:
            self.emitter.builder.set_recurrent(False)

    def tensor(self, value: Value, geometry: Geometry, dtype: Any, sources: int) -> Symbolic:
        return Symbolic.make(self, Storage(geometry, value, sources), geometry, dtype)

    def adopt(self, tensor: Any) -> Symbolic:
        """The stand-in for a tensor that the reference did not get as an argument."""
        if isinstance(tensor, Symbolic) and tensor.recording is self:
            return tensor
        if id(tensor) not in self._stand_ins:
            with _untraced():
                real = tensor.after_trace() if isinstance(tensor, Symbolic) else tensor
                if real.is_meta:
                    self.refuse("a meta tensor", "is not an argument, and has no values")
                self._stand_ins[id(tensor)] = tensor, self._add_input(real)
        return self._stand_ins[id(tensor)][1]

    def table(self, array: Any) -> Value:
        with _untraced():
            tensor = self._add_input(torch.from_numpy(array))
        self._tables |= tensor.contents.sources
        return tensor.read()

    def _add_input(self, tensor: Any) -> Symbolic:
        if tensor.dtype not in GRAPH_DTYPES or tensor.layout != torch.strided or tensor.is_nested:
            kind = f"{dtype_name(tensor.dtype)} ({'nested' if tensor.is_nested else tensor.layout})"
            self.refuse(f"a tensor of {kind}", "is not a dense tensor of a real dtype")
        index, shape = len(self._tensors), tuple(tensor.shape)
        self._tensors.append(tensor)
        node = self.emitter.builder.input(index, list(shape), GRAPH_DTYPES[tensor.dtype])
        value = self.emitter.value(node)
        if index < self._given and _is_integer(tensor):
            value.origin = index
        geometry = given = Geometry(shape, tensor.stride())
        if not given.is_dense():
            geometry = Geometry.packed(shape, given.order() if all(given.strides) else None)
        stand_in = self.tensor(value, geometry, tensor.dtype, 1 << index)
        if geometry != given or tensor.storage_offset():
            self.repacked.add(stand_in.contents)
        stand_in.requires_grad = tensor.requires_grad
        return stand_in

    def _inputs_behind(self, tensor: Symbolic) -> list[int]:
        return [index for index in range(self._given) if tensor.contents.sources >> index & 1]

    def is_constant(self, tensor: Symbolic) -> bool:
        return not self._inputs_behind(tensor)

    def values_of(self, tensor: Symbolic, name: str, reason: str) -> Any:
        """A real tensor, if it follows from constants and small integer inputs. Those inputs are
        then fixed. Otherwise refuses the operator."""
        behind = self._inputs_behind(tensor)
        for given in (self._tensors[index] for index in behind):
            with torch._C.DisableTorchFunction():
                if given.is_meta or not _is_integer(given) or given.numel() > _MOST_FIXED_ELEMENTS:
                    self.refuse(name, reason)
        self.fixed.update(behind)
        return self.evaluate(tensor)

    def evaluate(self, tensor: Symbolic) -> Any:
        contents = tensor.contents
        with _untraced():
            if tensor.geometry.size == 0:
                return torch.empty(tensor.geometry.shape, dtype=tensor.dtype, device="cpu")
            if (contents, contents.version) not in self._evaluated:
                unused, sources = torch.zeros((), device="cpu"), contents.sources | self._tables
                inputs = [
                    to_native(given if sources >> index & 1 else unused)
                    for index, given in enumerate(self._tensors)
                ]
                graph = self.emitter.builder.finish([contents.elements().node])
                elements = _arrays.as_numpy(graph.evaluate(inputs)[0]).flatten()
                self._evaluated[contents, contents.version] = torch.from_numpy(elements)
            whole = self._evaluated[contents, contents.version]
            return whole.as_strided(*tensor.geometry).to(tensor.dtype, copy=True)


def _is_integer(tensor: Any) -> bool:
    return not tensor.dtype.is_floating_point and tensor.dtype != torch.bool


@contextmanager
def _untraced() -> Iterator[None]:
    with torch._C.DisableTorchFunction(), _disable_current_modes():
        yield
