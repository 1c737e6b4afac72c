"""Operators that rearrange elements into new memory. Views need no lowering."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from opsweep._graph.lowering.table import Call, lowers
from opsweep._graph.values import Value


@lowers("cat", is_one_step=True)
def _cat(call: Call, parts: Sequence[Value], dim: int = 0) -> Value:
    kept = [part.cast(call.dtype) for part in parts if part.size]
    return call.emitter.concat(kept, dim % len(call.shape))


@lowers("stack", is_one_step=True)
def _stack(call: Call, parts: Sequence[Value], dim: int = 0) -> Value:
    return _cat(call, [part.unsqueeze(dim) for part in parts], dim)


@lowers("flip", is_one_step=True)
def _flip(call: Call, x: Value, axes: Sequence[int]) -> Value:
    for axis in axes if x.rank else ():
        x = x.slice(axis, x.shape[axis] - 1, x.shape[axis], -1)
    return x


@lowers("roll", is_one_step=True)
def _roll(call: Call, x: Value, shifts: Sequence[int], axes: Sequence[int] = ()) -> Value:
    if not axes or x.rank == 0:
        x, axes = x.along(0, 1), [0]
    for shift, axis in zip(shifts, axes, strict=True):
        if moved := shift % x.shape[axis]:
            kept = x.shape[axis] - moved
            parts = x.slice(axis, kept, moved), x.slice(axis, 0, kept)
            x = call.emitter.concat(parts, axis % x.rank)
    return x


@lowers("repeat", is_one_step=True)
def _repeat(call: Call, x: Value, repeats: Sequence[int]) -> Value:
    shape = (1,) * (len(repeats) - x.rank) + x.shape
    pairs = [n for pair in zip(repeats, shape, strict=True) for n in pair]
    return x.reshape([n for extent in shape for n in (1, extent)]).broadcast(pairs)


@lowers("constant_pad_nd", is_one_step=True)
def _pad(call: Call, x: Value, amounts: Sequence[int], fill: float = 0) -> Value:
    filling = call.stored(fill)
    for position, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True)):
        axis = x.rank - 1 - position
        kept = x.shape[axis] + min(before, 0) + min(after, 0)
        if kept <= 0 or x.size == 0:
            return filling
        x = x.slice(axis, max(-before, 0), kept)
        ends = [
            [filling.cast(x.dtype).broadcast((*x.shape[:axis], n, *x.shape[axis + 1 :]))] * (n > 0)
            for n in (max(before, 0), max(after, 0))
        ]
        x = call.emitter.concat([*ends[0], x, *ends[1]], axis)
    return x


def _triangle(is_lower: bool, call: Call, x: Value, diagonal: int = 0) -> Value:
    rows = call.emitter.iota(x.shape[-2], 0, 2) + diagonal
    columns = call.emitter.iota(x.shape[-1], 1, 2)
    return (columns <= rows if is_lower else rows <= columns).select(x, 0, call.dtype)


lowers("tril", is_one_step=True)(partial(_triangle, True))
lowers("triu", is_one_step=True)(partial(_triangle, False))


@lowers("slice_scatter", is_one_step=True)
def _slice_scatter(
    call: Call,
    x: Value,
    part: Value,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Value:
    first = slice(start, end, step).indices(x.shape[dim])[0]
    return x.with_slice(dim, first, step, part.cast(x.dtype)) if part.size else x


@lowers("select_scatter", is_one_step=True)
def _select_scatter(call: Call, x: Value, part: Value, dim: int, index: int) -> Value:
    return _slice_scatter(call, x, part.unsqueeze(dim), dim, index)


@lowers("slice_backward", is_one_step=True)
def _slice_backward(call: Call, grad: Value, shape: Sequence[int], *where: int) -> Value:
    return _slice_scatter(call, call.zeros(shape), grad, *where)


@lowers("select_backward", is_one_step=True)
def _select_backward(call: Call, grad: Value, shape: Sequence[int], dim: int, index: int) -> Value:
    return _select_scatter(call, call.zeros(shape), grad, dim, index)


@lowers("unfold_backward")
def _unfold_backward(
    call: Call, grad: Value, shape: Sequence[int], dim: int, size: int, step: int
) -> Value:
    return grad.fold(dim % len(shape), shape[dim], step, 1) if shape else grad
