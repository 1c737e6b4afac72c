"""Interpolation, and padding that repeats elements. Along each axis, a result is a weighted sum of
a few gathered elements, and the gradient scatters by the same weights."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from opsweep._graph.lowering.table import Call, lowers
from opsweep._graph.values import Operand, Value

_Taps = list[tuple[Value, Operand]]
# Takes the call, an axis's number among the spatial ones, its extents before and after, and the
# operator's settings.
_Sampler = Callable[..., _Taps]


def _clamped(index: Value, extent: int) -> Value:
    return index.apply("maximum", 0).apply("minimum", extent - 1)


def _shifted(call: Call, axis: int, count: int, amounts: Sequence[int]) -> Value:
    return call.emitter.iota(count) - amounts[-2 - 2 * axis]


def _replicate(call: Call, axis: int, extent: int, count: int, amounts: Sequence[int]) -> _Taps:
    return [(_clamped(_shifted(call, axis, count, amounts), extent), 1)]


def _reflect(call: Call, axis: int, extent: int, count: int, amounts: Sequence[int]) -> _Taps:
    last = extent - 1
    return [(last - (last - _shifted(call, axis, count, amounts).apply("abs")).apply("abs"), 1)]


def _nearest(
    shift: float, call: Call, axis: int, extent: int, count: int, *scales: float | None
) -> _Taps:
    """The choice jumps, so it follows PyTorch's f32 arithmetic exactly."""
    given = scales[axis] if axis < len(scales) else None
    scale = np.float32(1 / given) if given else np.float32(extent) / np.float32(count)
    positions = (np.arange(count, dtype=np.float32) + np.float32(shift)) * scale
    return [(call.table(np.minimum(positions.astype(np.int64), extent - 1)), 1)]


def _interpolate(
    is_cubic: bool,
    call: Call,
    axis: int,
    extent: int,
    count: int,
    align_corners: bool,
    *scales: float | None,
) -> _Taps:
    given = scales[axis] if axis < len(scales) else None
    if align_corners:
        shift, scale = 0.0, (extent - 1) / max(count - 1, 1)
    else:
        shift, scale = 0.5, 1 / given if given else extent / count
    whole = np.floor((np.arange(count) + shift) * scale - shift).astype(np.int64)
    first = call.table(whole)
    # Kernels find positions in f32, whatever the dtype of the elements.
    call.emitter.float_dtype = "f64" if call.dtype == "f64" else "f32"
    fraction = (call.emitter.iota(count).cast(call.emitter.float_dtype) + shift) * scale
    fraction = fraction - shift - first
    call.emitter.float_dtype = call.dtype
    if is_cubic:
        weights = [_far(fraction + 1), _near(fraction), _near(1 - fraction), _far(2 - fraction)]
    else:
        weights = [1 - fraction, fraction]
    return [(_clamped(first + n, extent), each) for n, each in enumerate(weights, -is_cubic)]


def _near(t: Value) -> Value:
    """Keys's cubic with a = -0.75, up to a distance of 1."""
    return (t * 1.25 - 2.25) * t * t + 1


def _far(t: Value) -> Value:
    return ((t * -0.75 + 3.75) * t - 6) * t + 3


def _weighted(x: Value, axis: int, weight: Operand) -> Value:
    return x * (weight.along(axis, x.rank) if isinstance(weight, Value) else weight)


def _resample(rank: int, sampler: _Sampler, call: Call, x: Value, *settings: Any) -> Value:
    for number, axis in enumerate(range(x.rank - rank, x.rank)):
        first, *others = (
            _weighted(x.gather(axis, index.along(axis, x.rank)), axis, weight)
            for index, weight in sampler(call, number, x.shape[axis], call.shape[axis], *settings)
        )
        x = sum(others, first)
    return x


def _spread(rank: int, sampler: _Sampler, call: Call, grad: Value, *settings: Any) -> Value:
    for number, axis in enumerate(range(grad.rank - rank, grad.rank)):
        total = call.zeros((*call.shape[: axis + 1], *grad.shape[axis + 1 :]))
        for index, weight in sampler(call, number, call.shape[axis], grad.shape[axis], *settings):
            terms = _weighted(grad, axis, weight)
            total = total.scatter(axis, index.along(axis, grad.rank), terms, "add")
        grad = total
    return grad


def _register(name: str, rank: int, sampler: _Sampler, sizes: int) -> None:
    """`sizes` arguments come before the settings, and the gradient has one more."""
    lowers(f"{name}.default")(
        lambda call, x, *rest: _resample(rank, sampler, call, x, *rest[sizes:])
    )
    lowers(f"{name}_backward")(
        lambda call, grad, *rest: _spread(rank, sampler, call, grad, *rest[sizes + 1 :])
    )


for _rank, _linear in enumerate(("linear", "bilinear", "trilinear"), 1):
    _register(f"reflection_pad{_rank}d", _rank, _reflect, 0)
    _register(f"replication_pad{_rank}d", _rank, _replicate, 0)
    _register(f"upsample_nearest{_rank}d", _rank, partial(_nearest, 0.0), 1)
    _register(f"_upsample_nearest_exact{_rank}d", _rank, partial(_nearest, 0.5), 1)
    _register(f"upsample_{_linear}{_rank}d", _rank, partial(_interpolate, False), 1)
_register("upsample_bicubic2d", 2, partial(_interpolate, True), 1)
