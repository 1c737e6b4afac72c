"""Runs a function on tensors without memory, and gives the graph of what it computed."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from opsweep import _core
from opsweep._graph.calls import CudaAutocastError, Interceptor
from opsweep._graph.dispatch import Dispatcher
from opsweep._graph.errors import RefusedError, UntraceableError, raising_line
from opsweep._graph.recording import Recording
from opsweep._graph.symbolic import Symbolic
from opsweep._graph.tensors import GRAPH_DTYPES

FlatFunction = Callable[[list[Any]], Sequence[Any]]


class Output(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    """As the graph has it, so bf16 for fp8."""
    torch_dtype: Any


@dataclass(frozen=True)
class Traced:
    graph: _core.Graph
    """Its inputs are the given tensors, then the captured ones."""
    captured: list[Any]
    """PyTorch tensors from closures, globals and literals."""
    outputs: list[Output]
    """The function's results, then the final value of each mutated input."""
    mutated: list[int]
    index_extents: dict[int, int]
    """For each integer input that directly indexes axes, the least of their extents."""
    fixed: list[int]
    """Integer inputs whose values were read. The graph holds only for those values."""
    _builder: _core.GraphBuilder = field(repr=False)
    _nodes: list[int] = field(repr=False)

    @property
    def result_count(self) -> int:
        return len(self.outputs) - len(self.mutated)

    def graph_of(self, outputs: Sequence[int]) -> _core.Graph:
        """With only those outputs."""
        return self._builder.finish([self._nodes[index] for index in outputs])


def trace(function: FlatFunction, tensors: Sequence[Any]) -> Traced:
    """The tensors may be meta tensors, and are never changed.

    Raises UntraceableError for what a graph cannot hold, and RefusedError if the function raises.
    """
    gpu = next((tensor.device for tensor in tensors if tensor.is_cuda), None)
    # The CPU's composite operators are the plainest, but CUDA's autocast has rules of its own.
    try:
        return _trace(function, tensors, torch.device("cpu"), gpu is not None)
    except CudaAutocastError:
        return _trace(function, tensors, gpu, True)


def _without_compiling() -> Any:
    """Nothing can be compiled unless Dynamo is loaded, and loading it takes a second."""
    if "torch._dynamo" in sys.modules:
        return torch.compiler.set_stance("force_eager")
    return nullcontext()


def _trace(
    function: FlatFunction, tensors: Sequence[Any], device: Any, is_for_cuda: bool
) -> Traced:
    has_grad = torch.is_grad_enabled()
    with (
        _without_compiling(),
        torch.inference_mode(False),
        torch.set_grad_enabled(has_grad),
        torch.autograd.set_multithreading_enabled(False),
    ):
        recording = Recording(tensors, device)
        originals = [(x.contents, x.geometry, x.dtype) for x in recording.inputs]
        try:
            with Interceptor(recording, is_for_cuda), Dispatcher(recording):
                results = list(function(list(recording.inputs)))
        except (CudaAutocastError, UntraceableError):
            raise
        except Exception as error:
            if recording.failure is None:
                text = f"the reference raised {type(error).__name__}{raising_line(error)}: {error}"
                raise RefusedError(text) from error
        if recording.failure:
            raise recording.failure
        mutated = [index for index, (contents, *_) in enumerate(originals) if contents.version]
        finals = [Symbolic.make(recording, *originals[index]) for index in mutated]
        results = [*map(recording.adopt, results), *finals]
    outputs = [Output(x.geometry.shape, GRAPH_DTYPES[x.dtype], x.dtype) for x in results]
    nodes = [x.read().cast(GRAPH_DTYPES[x.dtype]).node for x in results]
    emitter = recording.emitter
    return Traced(
        emitter.builder.finish(nodes),
        recording.captured,
        outputs,
        mutated,
        emitter.index_extents,
        sorted(recording.fixed),
        emitter.builder,
        nodes,
    )
