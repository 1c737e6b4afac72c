"""Batch norm for the PyTorch backends: F.batch_norm and autograd, or the native operators beneath
them where saved statistics are involved. PyTorch's conventions are the contract's."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch.nn import functional

from opsweep._backends.adapter import Kernel, Request
from opsweep._backends.torch_elementwise import leaves_of

Function = Callable[..., Any]
Prepare = Callable[[Function, Request], Function]
"""Binds a function's attributes, and may compile it."""


def kernels(prepare: Prepare) -> dict[str, Kernel]:
    return {
        "batch_norm_train": Kernel(partial(_train, prepare)),
        "batch_norm_infer": Kernel(partial(_infer, prepare)),
        "batch_norm_bw": Kernel(partial(_backward, prepare)),
    }


def _fold(mode: str | None, tensor: Any, kept: int = 0) -> Any:
    """In per_activation mode, flattens all but the first `kept` dimensions into channels."""
    return tensor.flatten(kept) if mode == "per_activation" and tensor is not None else tensor


def _folds_as_view(tensor: Any, kept: int) -> bool:
    dims = [
        each
        for each in zip(tensor.shape[kept:], tensor.stride()[kept:], strict=True)
        if each[0] > 1
    ]
    return all(outer == size * inner for (_, outer), (size, inner) in pairwise(dims))


def _activate(
    y: Any, activation: str | None = None, min_val: float = 0.0, max_val: float = 0.0
) -> Any:
    if activation is None:
        return y
    return functional.relu(y) if activation == "relu" else functional.hardtanh(y, min_val, max_val)


def _normalise(
    training: bool,
    x: Any,
    scale: Any,
    bias: Any,
    mean: Any = None,
    variance: Any = None,
    *,
    eps: float,
    momentum: float = 0.0,
    mode: str | None = None,
    **activation: Any,
) -> Any:
    parameters = [_fold(mode, each) for each in (mean, variance, scale, bias)]
    y = functional.batch_norm(_fold(mode, x, 1), *parameters, training, momentum, eps)
    return _activate(y.reshape(x.shape), **activation)


_with_batch_statistics = partial(_normalise, True)
_with_running_statistics = partial(_normalise, False)


def _normalise_and_save(
    x: Any,
    scale: Any,
    bias: Any,
    mean: Any = None,
    variance: Any = None,
    *,
    eps: float,
    momentum: float = 0.0,
    mode: str | None = None,
    **activation: Any,
) -> tuple[Any, ...]:
    parameters = [_fold(mode, each) for each in (scale, bias, mean, variance)]
    y, *saved = torch.native_batch_norm(_fold(mode, x, 1), *parameters, True, momentum, eps)
    y = _activate(y.reshape(x.shape), **activation)
    return y, *(each.reshape(scale.shape).to(scale.dtype) for each in saved)


def _gradients_from_saved(
    wanted: tuple[bool, ...],
    grad: Any,
    x: Any,
    scale: Any,
    mean: Any,
    inv_std: Any,
    *,
    eps: float,
    mode: str | None = None,
) -> list[Any]:
    data = [_fold(mode, grad, 1), _fold(mode, x, 1), _fold(mode, scale)]
    # The CUDA kernels keep statistics in f32, whatever the type of the parameters.
    if x.is_cuda:
        mean, inv_std = mean.float(), inv_std.float()
    statistics = [None, None, _fold(mode, mean), _fold(mode, inv_std)]
    results = torch.ops.aten.native_batch_norm_backward(*data, *statistics, True, eps, list(wanted))
    return [
        result.reshape(like.shape) if is_wanted else None
        for result, like, is_wanted in zip(results, (x, scale, scale), wanted, strict=True)
    ]


def _decline_what_pytorch_refuses(request: Request, x: Any, is_native: bool) -> None:
    operands = request.inputs
    if request.attributes.get("mode") == "per_activation" and not all(
        _folds_as_view(tensor, int(name in ("x", "grad"))) for name, tensor in operands.items()
    ):
        raise NotImplementedError(
            "PyTorch has no per-activation mode, and these strides do not flatten"
        )
    if operands.pop("grad", x).dtype != x.dtype:
        raise NotImplementedError("PyTorch's grad has the type of x")
    dtypes = {tensor.dtype for name, tensor in operands.items() if name != "x"}
    if dtypes not in ({x.dtype}, {torch.float32}):
        raise NotImplementedError("PyTorch's parameters are all f32, or all of the type of x")
    if operands["scale"].numel() == 0:
        raise NotImplementedError("PyTorch refuses a tensor without channels")
    if not is_native and request.attributes["eps"] == 0:
        raise NotImplementedError("F.batch_norm refuses eps=0")


def _writable_copy(tensor: Any) -> Any:
    """With the same strides."""
    if any(
        size > 1 and not stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True)
    ):
        raise NotImplementedError("PyTorch cannot update running statistics whose elements overlap")
    return tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(tensor)


def _train(prepare: Prepare, request: Request) -> object:
    saves = any(request.wanted[1:3])
    _decline_what_pytorch_refuses(request, request.arguments[0], saves)
    # PyTorch updates these in place.
    running = [_writable_copy(each) for each in request.optional.values()]
    if saves:
        return *prepare(_normalise_and_save, request)(*request.arguments, *running), *running
    y = prepare(_with_batch_statistics, request)(*request.arguments, *running)
    return y, None, None, *running


def _infer(prepare: Prepare, request: Request) -> object:
    x, scale, _ = request.arguments
    _decline_what_pytorch_refuses(request, x, is_native=False)
    if "saved_mean" in request.optional:
        raise NotImplementedError("PyTorch has no forward pass from saved statistics")
    if not request.optional and x.numel() == scale.numel():
        raise NotImplementedError("F.batch_norm refuses one value per statistic")
    function = _with_running_statistics if request.optional else _with_batch_statistics
    return prepare(function, request)(*request.arguments, *request.optional.values())


def _backward(prepare: Prepare, request: Request) -> object:
    grad, x, scale = request.arguments
    is_saved = "saved_mean" in request.optional
    _decline_what_pytorch_refuses(request, x, is_saved)
    if is_saved and "bias" in request.optional:
        raise NotImplementedError("PyTorch has no activation's gradient from saved statistics")
    if is_saved:
        function = prepare(_gradients_from_saved, request)
        return function(request.wanted, grad, x, scale, *request.optional.values())
    operands = leaves_of([x, scale, request.optional.get("bias", torch.zeros_like(scale))])
    leaves = [t.requires_grad_() for t, w in zip(operands, request.wanted, strict=True) if w]
    with torch.enable_grad():
        y = prepare(_with_batch_statistics, request)(*operands)
        gradients = iter(torch.autograd.grad(y, leaves, grad, materialize_grads=True))
    return [next(gradients) if wanted else None for wanted in request.wanted]
