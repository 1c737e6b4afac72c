"""Reductions, scans and sorting."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import TypeAlias

from opsweep._graph.errors import NoLoweringError
from opsweep._graph.lowering.elementwise import power
from opsweep._graph.lowering.table import Call, lowers
from opsweep._graph.values import Value

Dims: TypeAlias = Sequence[int] | int | None


def _axes(x: Value, dims: Dims) -> list[int]:
    """None and an empty list both mean all."""
    if x.rank == 0:
        return []
    return [dims] if isinstance(dims, int) else list(dims or range(x.rank))


def _accumulated(call: Call, x: Value) -> Value:
    """With dtype=, PyTorch converts the terms first."""
    is_widening = call.dtype in ("f64", "i64") or (call.dtype == "f32" and x.dtype != "f64")
    return x if is_widening and x.is_float == (call.dtype != "i64") else call.convert(x)


def _reduce(name: str, call: Call, x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
    if x.size == 0:
        return call.stored({"sum": 0, "prod": 1, "mean": math.nan}[name])
    dtype = "i64" if call.dtype == "bool" else call.dtype
    return call.wrapped(_accumulated(call, x).reduce(name, _axes(x, dims), dtype))


def _extreme(name: str, call: Call, x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
    return x.reduce(name, _axes(x, dims))


def _position(
    name: str, call: Call, x: Value, dim: int | None = None, keepdim: bool = False
) -> Value:
    if dim is None or x.rank == 0:
        x, dim = x.along(0, 1), 0
    return x.argmax(dim, name == "max")


def _extreme_and_position(
    name: str, call: Call, x: Value, dim: int, keepdim: bool = False
) -> tuple[Value, Value]:
    return _extreme(name, call, x, dim), _position(name, call, x, dim)


def _truth(name: str, call: Call, x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
    if x.size == 0:
        return call.stored(name == "min")
    return x.cast("bool").reduce(name, [] if dims == [] else _axes(x, dims))


def _scan(name: str, call: Call, x: Value, dim: int) -> Value:
    return call.wrapped(_accumulated(call, x).scan(name, dim, call.dtype))


def _running_extreme(name: str, call: Call, x: Value, dim: int) -> tuple[Value, Value]:
    x = x if x.rank else x.reshape([1])
    running = x.scan(name, dim, call.dtype)
    is_record = x.equals(running)
    if x.is_float:
        is_record = is_record.apply("logical_or", x.apply("isnan"))
    positions = is_record.select(call.emitter.iota(x.shape[dim], dim, x.rank), 0)
    return running, positions.scan("max", dim, "i64")


for _name in ("sum", "mean", "prod"):
    lowers(_name, is_one_step=True)(partial(_reduce, _name))
for _name in ("max", "min"):
    lowers(f"a{_name} {_name}.default", is_one_step=True)(partial(_extreme, _name))
    lowers(f"arg{_name}", is_one_step=True)(partial(_position, _name))
    lowers(f"{_name}.dim", is_one_step=True)(partial(_extreme_and_position, _name))
    lowers(f"cum{_name}", is_one_step=True)(partial(_running_extreme, _name))
for _name in ("sum", "prod"):
    lowers(f"cum{_name}", is_one_step=True)(partial(_scan, _name))
lowers("any", is_one_step=True)(partial(_truth, "max"))
lowers("all", is_one_step=True)(partial(_truth, "min"))


@lowers("var_mean.correction")
def _var_mean(
    call: Call, x: Value, dims: Dims = None, correction: float | None = None, keepdim: bool = False
) -> tuple[Value, Value]:
    if x.size == 0:
        return call.stored(math.nan), call.stored(math.nan)
    axes = _axes(x, dims)
    mean = x.reduce("mean", axes)
    squares = (x - mean).apply("square")
    if correction == 0:
        return squares.reduce("mean", axes), mean
    freedom = x.size // mean.size - (1 if correction is None else correction)
    return squares.reduce("sum", axes) / max(freedom, 0), mean


@lowers("var.correction")
def _var(
    call: Call, x: Value, dims: Dims = None, correction: float | None = None, keepdim: bool = False
) -> Value:
    return _var_mean(call, x, dims, correction)[0]


@lowers("linalg_vector_norm")
def _vector_norm(
    call: Call, x: Value, order: float = 2, dims: Dims = None, keepdim: bool = False
) -> Value:
    if x.size == 0:
        return call.stored(0)
    axes = _axes(x, dims)
    if math.isinf(order):
        return x.apply("abs").reduce("max" if order > 0 else "min", axes)
    if order == 0:
        return x.cast("bool").reduce("sum", axes)
    total = power(call, x if order == 2 else x.apply("abs"), order).reduce("sum", axes)
    return power(call, total, 1 / order)


@lowers("_cdist_forward")
def _distances(call: Call, a: Value, b: Value, order: float, mode: int | None) -> Value:
    return _vector_norm(call, a.unsqueeze(-2) - b.unsqueeze(-3), order, [-1])


@lowers("_cdist_backward")
def _distances_backward(
    call: Call, grad: Value, a: Value, b: Value, order: float, distances: Value
) -> Value:
    if not 1 <= order < math.inf:
        raise NoLoweringError("is covered only for a finite p of at least 1")
    differences, distances = a.unsqueeze(-2) - b.unsqueeze(-3), distances.unsqueeze(-1)
    slopes = differences.apply("sign") * power(
        call, differences.apply("abs") / distances, order - 1
    )
    return (distances.equals(0).select(0, slopes) * grad.unsqueeze(-1)).reduce("sum", [-2])


def _finite_maximum(x: Value, axes: Sequence[int]) -> Value:
    largest = x.reduce("max", axes)
    return largest.apply("isinf").select(0, largest)


@lowers("logsumexp")
def _logsumexp(call: Call, x: Value, dims: Dims, keepdim: bool = False) -> Value:
    if x.size == 0:
        return call.stored(-math.inf)
    x, axes = call.convert(x), _axes(x, dims)
    shift = _finite_maximum(x, axes)
    return (x - shift).apply("exp").reduce("sum", axes).apply("log") + shift


@lowers("logcumsumexp")
def _logcumsumexp(call: Call, x: Value, dim: int) -> Value:
    """By doubling. One shift for a whole row would lose early terms far below its maximum."""
    distance = 1
    while x.rank and distance < x.shape[dim]:
        x = x.apply("logaddexp", x.pad(dim, distance, -distance, -math.inf))
        distance *= 2
    return x


def _ordered(x: Value, dim: int, count: int, is_descending: bool, order: str) -> list[Value]:
    x = x if x.rank else x.reshape([1])
    emitter, axis = x.emitter, dim % x.rank
    indices = emitter.value(emitter.builder.argsort(x.node, axis, count, is_descending, order))
    if order == "unsorted":
        return [x.gather(axis, indices), indices]
    return [
        emitter.value(emitter.builder.sort(x.node, axis, count, is_descending), x.dtype),
        indices,
    ]


@lowers("sort", is_one_step=True)
def _sort(
    call: Call, x: Value, dim: int = -1, descending: bool = False, stable: bool | None = False
) -> list[Value]:
    count = x.shape[dim] if x.rank else 1
    return _ordered(x, dim, count, descending, "stable" if stable else "sorted")


@lowers("topk", is_one_step=True)
def _topk(
    call: Call, x: Value, k: int, dim: int = -1, largest: bool = True, is_sorted: bool = True
) -> list[Value]:
    return _ordered(x, dim, k, largest, "sorted" if is_sorted else "unsorted")


@lowers("kthvalue", is_one_step=True)
def _kthvalue(call: Call, x: Value, k: int, dim: int = -1, keepdim: bool = False) -> list[Value]:
    return [each.slice(dim, k - 1, 1) for each in _ordered(x, dim, k, False, "sorted")]


@lowers("median.dim", is_one_step=True)
def _median(call: Call, x: Value, dim: int, keepdim: bool = False) -> list[Value]:
    x = x if x.rank else x.reshape([1])
    value, index = _kthvalue(call, x, (x.shape[dim] + 1) // 2, dim)
    if not x.is_float:
        return [value, index]
    has_nan = x.apply("isnan").reduce("max", [dim])
    return [has_nan.select(math.nan, value), has_nan.select(x.argmax(dim), index)]


@lowers("median.default", is_one_step=True)
def _median_of_all(call: Call, x: Value) -> Value:
    return _median(call, x.along(0, 1), 0)[0]
