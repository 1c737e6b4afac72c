"""The backend `ttnn`: Tenstorrent's operators, on one device."""

from __future__ import annotations

import atexit
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any

import numpy as np
import ttnn

from opsweep import _core
from opsweep._backends import ttnn_calls, ttnn_errors
from opsweep._backends.adapter import Adapter, Kernel, Request
from opsweep._backends.framework import Lender, is_irregular
from opsweep._backends.functions import ABILITIES
from opsweep._backends.ttnn_tensors import (
    DTYPES,
    LAYOUTS,
    Chip,
    differences,
    read,
    to_ttnn,
    values_of,
)
from opsweep._core import Error, Unsupported, WrongShape
from opsweep._tensor import Tensor, format_shape

_USUAL_RANKS = (2, 3, 4)


class _Tensors:
    """A Framework that lends every operand as a Tensor, with its placement and padding."""

    version = ""
    has_strides = False
    is_mutable = True
    # As the package's own models of the hardware do.
    flushes: tuple[str, ...] = ("f32", "bf16")
    memory = "ttnn"

    def check_support(self, tensor: _core.Tensor) -> None:
        if is_irregular(tensor):
            raise Unsupported("TT-NN has no tensors that start at an offset")

    @contextmanager
    def session(self, call: _core.Call) -> Iterator[Lender]:
        yield Tensor._adopt

    def to_host(self, result: object) -> object:
        return result

    def wait(self, results: object) -> None:
        """A kernel has read its results back by the time it returns."""

    def check_device(self) -> None:
        """A chip that fails hangs, which the timeout finds."""


@dataclass(frozen=True)
class _Device:
    handle: Any
    chip: Chip

    def run(self, request: Request) -> None:
        request = _with_floating_condition(request)
        try:
            self._run(request)
        except NotImplementedError:
            raise
        except RuntimeError as error:
            name, reason = request.signature.name, ttnn_errors.reason(error)
            if ttnn_errors.lacks_memory(error):
                raise NotImplementedError(f"too large for the device: {reason}") from None
            if ttnn_errors.is_failed_check(error) and not _is_promised(request):
                raise NotImplementedError(f"TT-NN declines: {reason}") from None
            raise RuntimeError(f"{name}: {reason}") from error

    def _run(self, request: Request) -> None:
        call = ttnn_calls.translate(ttnn, request)
        inputs, outputs = _inputs(request), _outputs(request)
        if call.overwrites is None:
            call.keywords["memory_config"] = self._output_config(outputs)
        placed = {tensor: self._send(name, tensor) for name, tensor in inputs.items()}
        self._poison_free_memory(outputs)

        def on_device(value: Any) -> Any:
            return placed[value] if isinstance(value, Tensor) else value

        results = getattr(ttnn, call.function)(
            *map(on_device, call.arguments),
            **{name: on_device(value) for name, value in call.keywords.items()},
        )
        self._store(request, results if isinstance(results, list) else [results], call)
        for tensor, copy in placed.items():
            # The engine's own check then reports an input that the operator has changed.
            after = read(copy)
            if tensor is not call.overwrites and differences(after, values_of(tensor)).any():
                tensor.copy_from(after)

    def _output_config(self, outputs: dict[str, Tensor]) -> Any:
        first, *others = map(self.chip.memory_config, outputs.values())
        if any(config != first for config in others):
            raise NotImplementedError("TT-NN takes one memory configuration for all the outputs")
        return first

    def _place(self, tensor: Tensor) -> Any:
        config = self.chip.memory_config(tensor)
        return ttnn.to_device(to_ttnn(tensor, config), self.handle, memory_config=config)

    def _send(self, name: str, tensor: Tensor) -> Any:
        """Reads the tensor back, so that data lost on the way is not blamed on the operator, and
        a device that holds nothing cannot pass where the answer is zero."""
        placed = self._place(tensor)
        sent, arrived = values_of(tensor), read(placed)
        changed = differences(sent, arrived.reshape(sent.shape))
        if changed.any():
            index = tuple(map(int, np.argwhere(changed)[0]))
            raise RuntimeError(
                f"before the call, {changed.sum()} of {sent.size} elements of {name} changed on "
                f"the way to the device and back: {name}{list(index)} went as {sent[index]} "
                f"and came back as {arrived[index]}"
            )
        return placed

    def _poison_free_memory(self, outputs: dict[str, Tensor]) -> None:
        """TT-NN allocates the results, and could be given memory in which an earlier call left the
        right answer. These copies are freed on return, and are the next to be handed out."""
        held = [self._place(tensor) for tensor in outputs.values()]
        held.clear()

    def _store(self, request: Request, results: list[Any], call: ttnn_calls.Call) -> None:
        assert request.out is not None
        if len(results) < len(request.out):
            raise WrongShape(f"returned {len(results)} results, expected {len(request.out)}")
        for declared, output, result in zip(
            request.signature.outputs, request.out, results, strict=False
        ):
            if output is None:
                continue
            if result is None:
                raise WrongShape(f"{declared.name} was asked for, and is None")
            _check_form(declared.name, result, output, request)
            config = self.chip.memory_config(output)
            if result.memory_config() != config:
                if call.overwrites is not None:
                    raise NotImplementedError(f"ttnn.{call.function} keeps the placement of b")
                raise WrongShape(f"{declared.name} has {result.memory_config()}, not {config}")
            output.copy_from(read(result))


def _inputs(request: Request) -> dict[str, Tensor]:
    return {name: value for name, value in request.inputs.items() if isinstance(value, Tensor)}


def _outputs(request: Request) -> dict[str, Tensor]:
    pairs = zip(request.signature.outputs, request.out or (), strict=False)
    return {declared.name: tensor for declared, tensor in pairs if tensor is not None}


def _operands(request: Request) -> list[Tensor]:
    return [*_inputs(request).values(), *_outputs(request).values()]


def _with_floating_condition(request: Request) -> Request:
    """TT-NN has no bool. Its conditions are floating, and hold only zeros and ones."""
    arguments = list(request.arguments)
    for i, declared in enumerate(request.signature.inputs):
        if not declared.is_condition:
            continue
        if not np.isin(values_of(arguments[i]), (0, 1)).all():
            raise NotImplementedError("TT-NN's conditions hold only 0 and 1")
        if arguments[i].dtype == "bool":
            dtype = "f32" if arguments[i + 1].dtype == "f32" else "bf16"
            mask = Tensor.zeros(arguments[i].shape, dtype, **arguments[i].placement._asdict())
            mask.copy_from(values_of(arguments[i]))
            arguments[i] = mask
    return replace(request, arguments=arguments)


def _check_form(name: str, result: Any, output: Tensor, request: Request) -> None:
    """A result is never converted into what the case asked for. Where TT-NN has a choice and
    chooses otherwise, the case is unsupported. Where it has none, the result is wrong."""
    operands = _operands(request)
    shape = tuple(result.shape)
    if shape != output.shape:
        is_gradient = not request.signature.outputs[0].has_call_shape
        if is_gradient and shape == np.broadcast_shapes(*(each.shape for each in operands)):
            raise NotImplementedError("TT-NN does not sum this gradient over a broadcast")
        got, wanted = map(format_shape, (shape, output.shape))
        raise WrongShape(f"{name} has shape {got}, expected {wanted}")
    if result.dtype != DTYPES[output.dtype]:
        if any(each.dtype != output.dtype for each in operands):
            raise NotImplementedError(f"TT-NN gives {name} another dtype: {result.dtype.name}")
        raise WrongShape(f"{name} has dtype {result.dtype.name}, expected {output.dtype}")
    if result.layout != LAYOUTS[output.placement.layout]:
        if any(each.placement.layout != "tile" for each in operands):
            raise NotImplementedError(f"TT-NN gives {name} another layout: {result.layout.name}")
        raise WrongShape(f"{name} has layout {result.layout.name}, expected tile")


def _is_promised(request: Request) -> bool:
    """Whether the call is so plain that to refuse it is a fault: operands that are alike,
    interleaved, of a usual rank, and of a dtype and layout in the function's own table."""
    first, *others = _operands(request)
    form = (first.shape, first.dtype, first.placement)
    function = getattr(ttnn, ttnn_calls.function_name(request.signature.name))
    return (
        all((each.shape, each.dtype, each.placement) == form for each in others)
        and first.placement.shard in ("none", "interleaved")
        and len(first.shape) in _USUAL_RANKS
        and 0 not in first.shape
        and ttnn_errors.is_documented(function.__doc__, (first.dtype, first.placement.layout))
    )


def _open_device(device: str) -> _Device:
    if not re.fullmatch(r"[0-9]{0,9}", device):
        raise Error(f"a TT-NN device is a number, as in ttnn:0, not '{device}'")
    number = int(device or 0)
    try:
        handle = ttnn.open_device(device_id=number)
    except Exception as error:  # The type depends on the layer that gives up.
        raise Error(f"TT-NN cannot open device {number}: {ttnn_errors.reason(error)}") from None
    atexit.register(ttnn.close_device, handle)
    grid = handle.compute_with_storage_grid_size()
    dram, l1 = (
        ttnn.get_memory_view(handle, memory).num_banks
        for memory in (ttnn.BufferType.DRAM, ttnn.BufferType.L1)
    )
    return _Device(handle, Chip((grid.x, grid.y), dram, l1))


def _version() -> str:
    try:
        return metadata.version("ttnn")
    except metadata.PackageNotFoundError:  # A checkout of tt-metal on PYTHONPATH.
        return "source"


def open_backend(name: str, device: str) -> Adapter:
    opened = _open_device(device)
    kernels = {
        op: Kernel(opened.run, takes_out=True)
        for op, signature in _core.signatures().items()
        if signature.is_elementwise and hasattr(ttnn, ttnn_calls.function_name(op))
    }
    version = f"{_version()}+{opened.handle.arch().name.lower()}"
    return Adapter(name, version, _Tensors(), kernels, _Tensors.flushes, ABILITIES)
