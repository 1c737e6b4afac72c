"""The elementwise operators on PyTorch: its functions, and autograd of them."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial, reduce
from typing import Any

import torch

from opsweep._backends import elementwise
from opsweep._backends.adapter import Kernel, Request
from opsweep._backends.elementwise import Function
from opsweep._backends.stopwatch import Staged

Prepare = Callable[[Function, Request], Function]


def kernels(prepare: Prepare) -> dict[str, Kernel]:
    return {
        name + suffix: Kernel.staged(partial(stage, prepare, name))
        for name in elementwise.CALLS
        for suffix, stage in (("", _forward), ("_bw", _gradient))
    }


def _is_floating(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and bool(value.is_floating_point())


def _common_dtype(*values: Any) -> Any:
    return reduce(torch.promote_types, [value.dtype for value in values if _is_floating(value)])


@cache
def _by_position(name: str, optional: tuple[str, ...]) -> Function:
    """Cached, so that equal arguments give one function object, whose compilation is reused."""
    function = elementwise.bind(torch, elementwise.CALLS[name][0])

    def forward(*operands: Any, **attributes: Any) -> Any:
        required = len(operands) - len(optional)
        named = dict(zip(optional, operands[required:], strict=True))
        return function(*operands[:required], **named, **attributes)

    return forward


def _inputs(request: Request) -> list[Any]:
    inputs = [*request.arguments, *request.optional.values()]
    for i, declared in enumerate(request.signature.inputs):
        if declared.is_condition:
            inputs[i] = inputs[i].bool()
    return inputs


def _forward(prepare: Prepare, name: str, request: Request) -> Staged:
    operands = _inputs(request)
    call = partial(prepare(_by_position(name, tuple(request.optional)), request), *operands)
    is_mixed = len({each.dtype for each in operands if _is_floating(each)}) > 1
    if not is_mixed:
        return call
    return lambda: call().to(operands[request.signature.outputs[0].like].dtype)


def _gradient(prepare: Prepare, name: str, request: Request) -> Staged:
    """Runs the forward pass now, and returns a function that runs the backward pass."""
    grad, *operands = _inputs(request)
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
            operands = [each.to(dtype) if _is_floating(each) else each for each in operands]
        result = prepare(_by_position(name, tuple(request.optional)), request)(*operands)
    grad = grad.to(result.dtype)

    def backward() -> list[Any]:
        gradients = iter(torch.autograd.grad(result, leaves, grad, retain_graph=True))
        return [next(gradients) if wanted else None for wanted in request.wanted]

    return backward
