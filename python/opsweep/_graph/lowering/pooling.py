"""Pooling and its gradients: windows along each spatial axis, then a reduction."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from opsweep._graph.lowering.table import Call, lowers, per_axis
from opsweep._graph.values import Emitter, Operand, Shape, Value


@dataclass
class _Regular:
    """`count` windows on an axis of `extent` elements."""

    extent: int
    count: int
    size: int
    step: int
    padding: int = 0
    dilation: int = 1
    counts_padding: bool = True

    @property
    def _reach(self) -> int:
        return (self.count - 1) * self.step + (self.size - 1) * self.dilation + 1

    @property
    def _after(self) -> int:
        return self._reach - self.extent - self.padding

    def take(self, x: Value, axis: int, fill: float) -> Value:
        padded = x.pad(axis, self.padding, self._after, fill)
        return padded.windows(axis, self.size, self.step, self.dilation)

    def add_back(self, x: Value, axis: int) -> Value:
        padded = x.fold(axis, self._reach, self.step, self.dilation)
        return padded.pad(axis, -self.padding, -self._after)

    def divisors(self, emitter: Emitter) -> Value | int:
        margin = self.padding if self.counts_padding else 0
        if max(self.padding, self._after) <= margin:
            return self.size
        starts = emitter.iota(self.count) * self.step - self.padding
        ends = (starts + self.size).apply("minimum", self.extent + margin)
        return ends - starts.apply("maximum", -margin)


@dataclass
class _Adaptive:
    """Windows of unequal sizes, which one more element at the end of the axis fills up."""

    extent: int
    count: int

    def _bounds(self, emitter: Emitter) -> tuple[Value, Value]:
        scaled = emitter.iota(self.count, 0, 2) * self.extent
        return scaled // self.count, (scaled + (self.extent + self.count - 1)) // self.count

    def _indices(self, emitter: Emitter) -> Value:
        starts, ends = self._bounds(emitter)
        indices = starts + emitter.iota(-(-self.extent // self.count) + 1, 1, 2)
        return (indices < ends).select(indices, self.extent)

    def take(self, x: Value, axis: int, fill: float) -> Value:
        indices = self._indices(x.emitter)
        taken = x.pad(axis, 0, 1, fill).gather(axis, indices.along(axis, x.rank))
        split = taken.reshape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))
        return split.move_axis(axis + 1, -1)

    def add_back(self, x: Value, axis: int) -> Value:
        indices = self._indices(x.emitter).along(axis, x.rank - 1)
        before, after = x.shape[:axis], x.shape[axis + 1 : -1]
        joined = x.move_axis(-1, axis + 1).reshape((*before, indices.size, *after))
        zeros = x.emitter.full((*before, self.extent + 1, *after), 0, x.dtype)
        return zeros.scatter(axis, indices, joined, "add").slice(axis, 0, self.extent)

    def divisors(self, emitter: Emitter) -> Value | int:
        starts, ends = self._bounds(emitter)
        return ends - starts


_Windows = Sequence[_Regular | _Adaptive]


def _regular(
    rank: int,
    x: Value,
    pooled: Shape,
    kernel: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] | int = 0,
    dilation: Sequence[int] | int = 1,
    counts_padding: bool = True,
) -> _Windows:
    """The pooled shape already reflects ceil_mode."""
    settings = [per_axis(each, rank) for each in (kernel, stride or kernel, padding, dilation)]
    axes = zip(x.shape[-rank:], pooled[-rank:], *settings, [counts_padding] * rank, strict=True)
    return [_Regular(*axis) for axis in axes]


def _adaptive(rank: int, x: Value, pooled: Shape) -> _Windows:
    return [
        _Adaptive(n, count) if n % count else _Regular(n, count, n // count, n // count)
        for n, count in zip(x.shape[-rank:], pooled[-rank:], strict=True)
    ]


def _take(x: Value, windows: _Windows, fill: float) -> Value:
    for axis, each in enumerate(windows, x.rank - len(windows)):
        x = each.take(x, axis, fill)
    return x


def _add_back(x: Value, windows: _Windows) -> Value:
    for axis, each in reversed(list(enumerate(windows, x.rank - 2 * len(windows)))):
        x = each.add_back(x, axis)
    return x


def _joined(taken: Value, rank: int) -> Value:
    return taken.reshape((*taken.shape[:-rank], math.prod(taken.shape[-rank:])))


def _least(x: Value) -> float:
    return -math.inf if x.is_float else {"u8": 0}.get(x.dtype, -(2 ** (int(x.dtype[1:]) - 1)))


def _maximum(x: Value, windows: _Windows) -> tuple[Value, Value]:
    rank, taken = len(windows), _take(x, windows, _least(x))
    plane = (1,) * (x.rank - rank) + x.shape[-rank:]
    positions = _take(x.emitter.iota(math.prod(plane)).reshape(plane), windows, 0)
    indices = _joined(positions, rank).gather(-1, _joined(taken, rank).argmax(-1))
    return taken.reduce("max", range(-rank, 0)), indices


def _maximum_backward(grad: Value, x: Value, windows: _Windows) -> Value:
    taken = _take(x, windows, _least(x))
    joined = _joined(taken, len(windows))
    is_chosen = joined.argmax(-1).equals(x.emitter.iota(joined.shape[-1]))
    return _add_back(is_chosen.select(grad.unsqueeze(-1), 0).reshape(taken.shape), windows)


def _divisor(emitter: Emitter, windows: _Windows) -> Operand:
    product: Operand = 1
    for axis, each in enumerate(windows):
        divisors = each.divisors(emitter)
        if isinstance(divisors, Value):
            product = divisors.along(axis, len(windows)) * product
        else:
            product = product * divisors
    return product


def _average(x: Value, windows: _Windows, divisor: Operand | None = None) -> Value:
    rank, taken = len(windows), _take(x, windows, 0)
    divisor = divisor or _divisor(x.emitter, windows)
    if x.is_float and divisor == math.prod(taken.shape[-rank:]):
        return taken.reduce("mean", range(-rank, 0))
    total = taken.reduce("sum", range(-rank, 0)).reshape(taken.shape[:-rank])
    return total / divisor if x.is_float else total.apply("trunc_divide", divisor)


def _average_backward(
    grad: Value, x: Value, windows: _Windows, divisor: Operand | None = None
) -> Value:
    share = grad / (divisor or _divisor(x.emitter, windows))
    spread = share.reshape(grad.shape + (1,) * len(windows))
    return _add_back(spread.broadcast(_take(x, windows, 0).shape), windows)


def _max_pool(rank: int, call: Call, x: Value, *settings: Any) -> tuple[Value, Value]:
    return _maximum(x, _regular(rank, x, call.shape, *settings[:4]))


def _max_pool_backward(rank: int, call: Call, grad: Value, x: Value, *settings: Any) -> Value:
    return _maximum_backward(grad, x, _regular(rank, x, grad.shape, *settings[:4]))


def _average_windows(
    rank: int,
    x: Value,
    pooled: Shape,
    kernel: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] | int = 0,
    ceil_mode: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> tuple[_Windows, int | None]:
    return _regular(rank, x, pooled, kernel, stride, padding, 1, counts_padding), divisor


def _avg_pool(rank: int, call: Call, x: Value, *settings: Any) -> Value:
    return _average(x, *_average_windows(rank, x, call.shape, *settings))


def _avg_pool_backward(rank: int, call: Call, grad: Value, x: Value, *settings: Any) -> Value:
    return _average_backward(grad, x, *_average_windows(rank, x, grad.shape, *settings))


def _adaptive_max(rank: int, call: Call, x: Value, size: Any) -> tuple[Value, Value]:
    return _maximum(x, _adaptive(rank, x, call.shape))


def _adaptive_max_backward(rank: int, call: Call, grad: Value, x: Value, indices: Value) -> Value:
    return _maximum_backward(grad, x, _adaptive(rank, x, grad.shape))


def _adaptive_avg(rank: int, call: Call, x: Value, size: Any) -> Value:
    return _average(x, _adaptive(rank, x, call.shape))


def _adaptive_avg_backward(rank: int, call: Call, grad: Value, x: Value) -> Value:
    return _average_backward(grad, x, _adaptive(rank, x, grad.shape))


for _rank in (2, 3):
    for _name, _forward, _backward in (
        (f"max_pool{_rank}d_with_indices", _max_pool, _max_pool_backward),
        (f"avg_pool{_rank}d", _avg_pool, _avg_pool_backward),
        (f"adaptive_max_pool{_rank}d", _adaptive_max, _adaptive_max_backward),
        (f"_adaptive_avg_pool{_rank}d", _adaptive_avg, _adaptive_avg_backward),
    ):
        lowers(_name)(partial(_forward, _rank))
        lowers(f"{_name}_backward")(partial(_backward, _rank))
