"""The backends `torch` and `torch-compile`: autograd of the functions that PyTorch's users call."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial, reduce
from typing import Any

import torch
from torch.nn import functional

from opsweep._backends import torch_batch_norm, torch_collectives, torch_eigh, torch_ranks
from opsweep._backends.adapter import Adapter, Kernel, Request
from opsweep._backends.torch_arrays import Arrays

Function = Callable[..., Any]


def _is_floating(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and bool(value.is_floating_point())


def _common_dtype(*values: Any) -> Any:
    return reduce(torch.promote_types, [value.dtype for value in values if _is_floating(value)])


def _cast(dtype: Any, *values: Any) -> list[Any]:
    return [value.to(dtype) if _is_floating(value) else value for value in values]


# The forward function of each elementwise gradient.
_ELEMENTWISE: dict[str, Function] = {
    "addcdiv_bw": torch.addcdiv,
    "addcmul_bw": torch.addcmul,
    "asinh_bw": torch.asinh,
    "celu_bw": functional.celu,
    "elu_bw": functional.elu,
    "floor_bw": torch.floor,
    "gelu_bw": functional.gelu,
    "hardswish_bw": functional.hardswish,
    "hardtanh_bw": functional.hardtanh,
    "lerp_bw": lambda *operands: torch.lerp(*_cast(_common_dtype(*operands), *operands)),
    "round_bw": torch.round,
    "silu_bw": functional.silu,
    "where_bw": torch.where,
}


class _Eager:
    def prepare(self, function: Function, request: Request) -> Function:
        return partial(function, **request.attributes)


class _Compiled:
    """Compiles for exactly the call at hand, and fails rather than fall back to eager."""

    def __init__(self) -> None:
        self._key: Hashable = None
        self._compiled: Function

    def prepare(self, function: Function, request: Request) -> Function:
        attributes = request.attributes
        operands = [
            (each.dtype, each.shape, each.stride()) if isinstance(each, torch.Tensor) else each
            for each in (*request.arguments, *request.optional.values())
        ]
        key = (function, *attributes.items(), *request.optional, *operands, request.wanted)
        if key == self._key:
            return self._compiled

        def traced(*operands: Any) -> Any:
            if not torch.compiler.is_compiling():
                raise RuntimeError("torch.compile is disabled, so this call would run eagerly")
            return function(*operands, **attributes)

        # Earlier graphs would count toward the limit on recompilations.
        torch.compiler.reset()
        self._key, self._compiled = key, torch.compile(traced, fullgraph=True, dynamic=False)
        return self._compiled


def _elementwise_gradient(mode: _Eager | _Compiled, forward: Function, request: Request) -> object:
    grad, *operands = request.arguments
    for i, declared in enumerate(request.signature.inputs[1:]):
        if declared.is_condition:
            operands[i] = operands[i].bool()
    leaves = [
        operands[output.like - 1].requires_grad_()
        for output, wanted in zip(request.signature.outputs, request.wanted, strict=True)
        if wanted
    ]
    # Autograd would narrow grad to the forward result's type. To keep a wider grad, a user
    # computes in its type. Promotion among the operands is left to PyTorch.
    dtype = _common_dtype(grad, *operands)
    with torch.enable_grad():
        if dtype != _common_dtype(*operands):
            operands = _cast(dtype, *operands)
        result = mode.prepare(forward, request)(*operands)
        gradients = iter(torch.autograd.grad(result, leaves, grad.to(result.dtype)))
    return [next(gradients) if wanted else None for wanted in request.wanted]


def open_backend(name: str, device: str) -> Adapter:
    mode = _Compiled() if name == "torch-compile" else _Eager()
    kernels = {
        op: Kernel(partial(_elementwise_gradient, mode, forward))
        for op, forward in _ELEMENTWISE.items()
    }
    kernels |= torch_batch_norm.kernels(mode.prepare) | torch_eigh.kernels(mode.prepare)
    arrays = Arrays(torch_ranks.device_of_rank(device))
    if name != "torch" or not torch.distributed.is_available():
        return Adapter(name, arrays.version, arrays, kernels, arrays.flushes)
    torch_ranks.join(device)
    kernels |= torch_collectives.KERNELS
    return Adapter(name, arrays.version, arrays, kernels, arrays.flushes, launch="ranks")
