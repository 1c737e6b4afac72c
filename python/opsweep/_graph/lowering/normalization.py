"""Softmax and the norms, in the textbook forms that the bounds are made for."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from opsweep._graph.lowering.table import Call, lowers
from opsweep._graph.values import Value


@lowers("_softmax")
def _softmax(call: Call, x: Value, dim: int, half_to_float: bool) -> Value:
    powers = (x - x.reduce("max", [dim])).apply("exp")
    return powers / powers.reduce("sum", [dim])


@lowers("_safe_softmax")
def _safe_softmax(call: Call, x: Value, dim: int, dtype: Any = None) -> Value:
    """A wholly masked row gives zeros."""
    largest = x.reduce("max", [dim])
    is_masked = largest.equals(-math.inf)
    powers = (x - is_masked.select(0, largest)).apply("exp")
    return powers / is_masked.select(1, powers.reduce("sum", [dim]))


@lowers("_softmax_backward_data")
def _softmax_backward(call: Call, grad: Value, y: Value, dim: int, dtype: Any) -> Value:
    return y * (grad - (grad * y).reduce("sum", [dim]))


@lowers("_log_softmax")
def _log_softmax(call: Call, x: Value, dim: int, half_to_float: bool) -> Value:
    shifted = x - x.reduce("max", [dim])
    return shifted - shifted.apply("exp").reduce("sum", [dim]).apply("log")


@lowers("_log_softmax_backward_data")
def _log_softmax_backward(call: Call, grad: Value, y: Value, dim: int, dtype: Any) -> Value:
    return grad - y.apply("exp") * grad.reduce("sum", [dim])


def _normalize(
    x: Value, axes: Sequence[int], weight: Value | None, bias: Value | None, eps: float
) -> tuple[Value, Value, Value]:
    mean = x.reduce("mean", axes)
    centred = x - mean
    rstd = (centred.apply("square").reduce("mean", axes) + eps).apply("rsqrt")
    return centred * rstd * (weight or 1) + (bias or 0), mean, rstd


def _gradients(
    grad: Value,
    x: Value,
    axes: Sequence[int],
    statistics: tuple[Value, Value],
    weight: Value | None,
    shared_axes: Sequence[int],
) -> tuple[Value, Value, Value]:
    """`shared_axes` are those along which the weight and the bias repeat."""
    kept = [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]
    mean, rstd = (each.reshape(kept) for each in statistics)
    normal, scaled = (x - mean) * rstd, grad * (weight or 1)
    centred = scaled - scaled.reduce("mean", axes)
    dx = (centred - normal * (scaled * normal).reduce("mean", axes)) * rstd
    return dx, (grad * normal).reduce("sum", shared_axes), grad.reduce("sum", shared_axes)


@lowers("native_layer_norm")
def _layer_norm(
    call: Call, x: Value, shape: Sequence[int], weight: Value | None, bias: Value | None, eps: float
) -> tuple[Value, ...]:
    return _normalize(x, range(x.rank - len(shape), x.rank), weight, bias, eps)


@lowers("native_layer_norm_backward")
def _layer_norm_backward(
    call: Call,
    grad: Value,
    x: Value,
    shape: Sequence[int],
    mean: Value,
    rstd: Value,
    weight: Value | None,
    *_: Any,
) -> tuple[Value, ...]:
    first = x.rank - len(shape)
    return _gradients(grad, x, range(first, x.rank), (mean, rstd), weight, range(first))


@lowers("_weight_norm_interface_backward")
def _weight_norm_backward(
    call: Call, grad: Value, v: Value, gain: Value, norms: Value, dim: int
) -> tuple[Value, Value]:
    direction = v / norms
    along = (grad * direction).reduce("sum", [axis for axis in range(v.rank) if axis != dim])
    return (grad - direction * along) * (gain / norms), along


def _grouped(x: Value, groups: int) -> Value:
    return x.reshape((x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))


def _per_channel(x: Value | None, grouped: Value) -> Value | None:
    return x and x.reshape(grouped.shape[1:3] + (1,) * (grouped.rank - 3))


@lowers("native_group_norm")
def _group_norm(
    call: Call, x: Value, weight: Value | None, bias: Value | None, *sizes: Any
) -> tuple[Value, ...]:
    *_, groups, eps = sizes
    x = _grouped(x, groups)
    return _normalize(x, range(2, x.rank), _per_channel(weight, x), _per_channel(bias, x), eps)


@lowers("native_group_norm_backward")
def _group_norm_backward(
    call: Call, grad: Value, x: Value, mean: Value, rstd: Value, weight: Value | None, *sizes: Any
) -> tuple[Value, ...]:
    groups = sizes[3]
    grad, x = _grouped(grad, groups), _grouped(x, groups)
    shared_axes = [0, *range(3, x.rank)]
    return _gradients(grad, x, range(2, x.rank), (mean, rstd), _per_channel(weight, x), shared_axes)
