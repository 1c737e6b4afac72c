"""Takes each call of PyTorch's Python interface, above autograd: the place to swap in stand-ins
for captured tensors, to ignore devices, and to keep some functions whole."""

from __future__ import annotations

from functools import cache
from types import FunctionType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from opsweep._graph.composites import COMPOSITES
from opsweep._graph.dispatch import READS_VALUES
from opsweep._graph.recording import Recording
from opsweep._graph.symbolic import Symbolic, map_tensors, tensors_in

Tensor = torch.Tensor

# PyTorch turns this mode off inside the function that it reports, but these call others.
_CALLERS = (torch.autograd.grad, Tensor.backward, torch.nn.functional.multi_head_attention_forward)
_READERS = (Tensor.tolist, Tensor.numpy, Tensor.__array__)
_POINTERS = (Tensor.data_ptr, Tensor.__dlpack__)


class CudaAutocastError(Exception):
    """The trace must start again, with tensors that claim to be on the GPU."""


class Interceptor(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, recording: Recording, is_for_cuda: bool) -> None:
        super().__init__()
        self._recording = recording
        self._hides_cuda = is_for_cuda and recording.device.type != "cuda"

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        recording = self._recording
        if self._hides_cuda and torch.is_autocast_enabled("cuda"):
            raise CudaAutocastError
        outer, recording.called = recording.called, getattr(function, "__name__", "")
        try:
            args, kwargs = map_tensors(self._adopt, (args, kwargs or {}))
            return self._call(function, args, kwargs)
        finally:
            recording.called = outer

    def _adopt(self, tensor: Any) -> Any:
        """The wrappers of torch.func come off before the dispatcher sees them."""
        is_wrapper = torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        return tensor if is_wrapper else self._recording.adopt(tensor)

    def _call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        recording, name = self._recording, self._recording.called
        if kwargs.get("device") is not None:
            kwargs["device"] = recording.device
        if function in COMPOSITES:
            return COMPOSITES[function](recording, *args, **kwargs)
        if function in _CALLERS:
            if function is Tensor.backward and not kwargs.get("inputs"):
                kwargs["inputs"] = _own_leaves(args[0])
            with self:
                return _without_overrides(function)(*args, **kwargs)
        if function in _READERS:
            values = recording.values_of(args[0], name, READS_VALUES)
            with torch._C._DisableTorchDispatch():
                return function(values, *args[1:], **kwargs)
        if function in _POINTERS:
            recording.refuse(name, "hands memory to code outside PyTorch")
        if function is Tensor.__deepcopy__:
            return args[0].detach().clone().requires_grad_(args[0].requires_grad)
        if function in (Tensor.cuda, Tensor.cpu, Tensor.pin_memory):
            return args[0]
        if function is Tensor.to and len(args) > 1 and type(args[1]) in (str, int, torch.device):
            args = (args[0], recording.device, *args[2:])
        elif function == Tensor.data.__set__:
            recording.refuse("an assignment to .data", "replaces a tensor's storage; use copy_()")
        elif name.startswith("as_strided") and any(
            tensor.contents in recording.repacked for tensor in tensors_in(args[:1])
        ):
            recording.refuse(name, "may reach outside an input that is part of a larger tensor")
        return function(*args, **kwargs)


@cache
def _without_overrides(function: Any) -> Any:
    """A copy of a Python function of PyTorch's that does not report to the mode again."""
    checks = ("has_torch_function", "has_torch_function_unary")
    names = function.__globals__ | dict.fromkeys(checks, lambda *_: False)
    copy = FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _own_leaves(tensor: Any) -> list[Any] | None:
    """The stand-ins that backward() reaches, if it would also reach a real tensor and set its
    gradient. One gets that far as an argument of a custom Function."""
    pending, seen, leaves = [tensor.grad_fn], set(), []
    while pending:
        node = pending.pop()
        if node is not None and node not in seen:
            seen.add(node)
            pending += [parent for parent, _ in node.next_functions]
            if hasattr(node, "variable"):
                leaves.append(node.variable)
    own = [leaf for leaf in leaves if isinstance(leaf, Symbolic)]
    return None if len(own) == len(leaves) else own or [tensor]
