"""Gathers and scatters, in all of their spellings."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from opsweep._graph.errors import NoLoweringError
from opsweep._graph.lowering.table import Call, lowers
from opsweep._graph.values import Operand, Shape, Value

_SCATTER_MODES = {None: "set", "add": "add", "sum": "add", "amax": "max", "amin": "min"}
_MEAN, _NONE = 1, 0  # ATen's reductions of a loss.


def _with_axis(x: Value) -> Value:
    return x if x.rank else x.reshape([1])


def _corner(x: Value, shape: Shape, but: int | None = None) -> Value:
    for axis, extent in enumerate(shape):
        if axis != but:
            x = x.slice(axis, 0, extent)
    return x


@lowers("gather", is_one_step=True)
def _gather(call: Call, x: Value, dim: int, index: Value, sparse_grad: bool = False) -> Value:
    x, index = _with_axis(x), _with_axis(index)
    return _corner(x, index.shape, dim % x.rank).gather(dim, index.indexing(x.shape[dim]))


@lowers("index_select", is_one_step=True)
def _index_select(call: Call, x: Value, dim: int, index: Value) -> Value:
    x = _with_axis(x)
    return x.gather(dim, index.indexing(x.shape[dim]).along(dim, x.rank))


@lowers("embedding", is_one_step=True)
def _embedding(call: Call, table: Value, index: Value, *_: Any) -> Value:
    return _index_select(call, table, 0, index)


@lowers("embedding_dense_backward")
def _embedding_backward(
    call: Call, grad: Value, index: Value, rows: int, padding: int, by_frequency: bool
) -> Value:
    if index.size == 0:
        return call.zeros(call.shape)
    index = index.indexing(rows).along(0, 2)
    grad = grad.reshape([index.size, call.shape[1]])
    if by_frequency:
        grad = grad / _counts([rows, 1], 0, index).gather(0, index)
    if padding >= 0:
        grad = index.equals(padding).select(0, grad)
    return call.zeros(call.shape).scatter(0, index, grad, "add")


def _counts(shape: Sequence[int], axis: int, index: Value) -> Value:
    ones = index.emitter.full(index.shape, 1, "i64")
    return index.emitter.full(shape, 0, "i64").scatter(axis, index, ones, "add")


def _combine(
    call: Call, x: Value, axis: int, index: Value, updates: Value, how: str | None, has_self: bool
) -> Value:
    if how not in (*_SCATTER_MODES, "mean"):
        raise NoLoweringError(f"has no lowering for the reduction {how!r}")
    mode, start = _SCATTER_MODES.get(how, "add"), x
    if not has_self:
        # Any one of the updates is a neutral start for a maximum or a minimum.
        start = x.scatter(axis, index, call.zeros(updates.shape) if mode == "add" else updates)
    result = start.scatter(axis, index, updates, mode)
    if how == "mean":
        counts = _counts(x.shape, axis, index.broadcast(updates.shape)) + int(has_self)
        counts = counts.apply("maximum", 1)
        return result / counts if x.is_float else result // counts
    return call.wrapped(result) if mode == "add" else result


@lowers("scatter scatter_reduce", is_one_step=True)
def _scatter(
    call: Call,
    x: Value,
    dim: int,
    index: Value,
    source: Operand,
    reduce: str | None = None,
    include_self: bool = True,
) -> Value:
    if index.size == 0:
        return x
    x, index = _with_axis(x), _with_axis(index)
    axis = dim % x.rank
    index.indexing(x.shape[axis])
    if isinstance(source, Value):
        updates = _corner(_with_axis(source), index.shape)
    else:
        updates = call.stored(source).broadcast(index.shape)
    part = _combine(call, _corner(x, index.shape, axis), axis, index, updates, reduce, include_self)
    for each in range(x.rank):  # The index may cover only a corner of the other axes.
        if part.shape[each] < x.shape[each]:
            part = _corner(x, part.shape, each).with_slice(each, 0, 1, part)
    return part


@lowers("scatter_add", is_one_step=True)
def _scatter_add(call: Call, x: Value, dim: int, index: Value, source: Value) -> Value:
    return _scatter(call, x, dim, index, source, "add")


@lowers("index_copy index_reduce", is_one_step=True)
def _index_reduce(
    call: Call,
    x: Value,
    dim: int,
    index: Value,
    source: Value,
    reduce: str | None = None,
    include_self: bool = True,
) -> Value:
    if index.size == 0:
        return x
    x = _with_axis(x)
    index = index.indexing(x.shape[dim]).along(dim, x.rank)
    return _combine(call, x, dim, index, _with_axis(source), reduce, include_self)


@lowers("index_add")
def _index_add(
    call: Call, x: Value, dim: int, index: Value, source: Value, alpha: float = 1
) -> Value:
    return _index_reduce(call, x, dim, index, source * alpha, "add")


@lowers("index_fill", is_one_step=True)
def _index_fill(call: Call, x: Value, dim: int, index: Value, fill: Operand) -> Value:
    x = _with_axis(x)
    indices = [*[None] * (dim % x.rank), index]
    return _index_put(call, x, indices, call.stored(fill).cast(x.dtype))


class _Indexed(NamedTuple):
    """NumPy's advanced indexing, as one index into one axis of a rearranged tensor."""

    order: list[int]
    joined: Value
    axis: int
    linear: Value
    shape: Shape
    """Of x[indices]."""

    @staticmethod
    def of(x: Value, indices: Sequence[Value | None]) -> _Indexed:
        given = {axis: index for axis, index in enumerate(indices) if index is not None}
        axes, others = list(given), [axis for axis in range(x.rank) if axis not in given]
        place = axes[0] if axes[-1] - axes[0] < len(axes) else 0
        linear: Value | None = None
        for axis, index in given.items():
            extent = x.shape[axis]
            index = (index.indexing(extent) < 0).select(index + extent, index)
            if len(given) > 1:  # An index out of range must not land in the next row.
                inside = (index < extent).select(index, -1).apply("maximum", -1)
                index = (inside < 0).select(-x.size, index)
            linear = index if linear is None else linear * extent + index
        assert linear is not None
        before = [x.shape[axis] for axis in others[:place]]
        after = [x.shape[axis] for axis in others[place:]]
        order = [*others[:place], *axes, *others[place:]]
        joined = x.permute(order).reshape([*before, math.prod(x.shape[a] for a in axes), *after])
        shape = (*before, *linear.shape, *after)
        return _Indexed(order, joined, place, linear.along(place, joined.rank), shape)


@lowers("index.Tensor _unsafe_index.Tensor", is_one_step=True, takes_masks=True)
def _index(call: Call, x: Value, indices: Sequence[Value | None]) -> Value:
    indexed = _Indexed.of(x, indices)
    return indexed.joined.gather(indexed.axis, indexed.linear)


@lowers("index_put _unsafe_index_put _index_put_impl", is_one_step=True, takes_masks=True)
def _index_put(
    call: Call,
    x: Value,
    indices: Sequence[Value | None],
    values: Value,
    accumulate: bool = False,
    unsafe: bool = False,
) -> Value:
    for axis, index in enumerate(indices):
        if index is not None and index.size == 0:
            return x
        if index is not None and index.dtype in ("bool", "u8"):
            mask = index.cast("bool").reshape(index.shape + (1,) * (x.rank - axis - index.rank))
            fill = values.reshape([])
            return mask.select(call.wrapped(x + fill) if accumulate else fill, x, call.dtype)
    order, joined, axis, index, shape = _Indexed.of(x, indices)
    values = values.reshape(values.shape[max(values.rank - len(shape), 0) :]).broadcast(shape)
    updates = values.reshape((*joined.shape[:axis], index.size, *joined.shape[axis + 1 :]))
    result = _combine(call, joined, axis, index, updates, "add" if accumulate else None, True)
    return result.reshape([x.shape[each] for each in order]).unpermute(order)


@lowers("put", is_one_step=True)
def _put(call: Call, x: Value, index: Value, values: Value, accumulate: bool = False) -> Value:
    return _index_put(call, x.along(0, 1), [index.along(0, 1)], values.along(0, 1), accumulate)


@lowers("masked_scatter", is_one_step=True)
def _masked_scatter(call: Call, x: Value, mask: Value, source: Value) -> Value:
    mask = mask.broadcast(call.shape)
    places = (mask.along(0, 1).scan("sum", 0, "i64") - 1).apply("maximum", 0)
    return mask.select(source.along(0, 1).gather(0, places).reshape(call.shape), x, call.dtype)


@lowers("masked_scatter_backward", is_one_step=True)
def _masked_scatter_backward(call: Call, grad: Value, mask: Value, shape: Sequence[int]) -> Value:
    mask, size = mask.broadcast(grad.shape).along(0, 1), math.prod(shape)
    places = mask.select(mask.scan("sum", 0, "i64") - 1, size)
    return call.zeros([size + 1]).scatter(0, places, grad.along(0, 1)).slice(0, 0, size)


class _Targets(NamedTuple):
    """Class indices, with an axis of length 1 where the scores have their classes."""

    axis: int
    classes: Value
    is_ignored: Value
    weights: Operand

    @staticmethod
    def of(x: Value, target: Value, weight: Value | None, ignored: int) -> _Targets:
        axis = min(1, x.rank - 1)
        index = target.indexing(x.shape[axis]).reshape((*x.shape[:axis], 1, *x.shape[axis + 1 :]))
        is_ignored = index.equals(ignored)
        index = is_ignored.select(0, index)
        weights = 1 if weight is None else weight.along(axis, x.rank).gather(axis, index)
        return _Targets(axis, index, is_ignored, weights)


@lowers("nll_loss_forward nll_loss2d_forward")
def _nll_loss(
    call: Call, x: Value, target: Value, weight: Value | None, reduction: int, ignored: int
) -> tuple[Value, Value | None]:
    axis, index, is_ignored, weights = _Targets.of(x, target, weight, ignored)
    losses = is_ignored.select(0, -x.gather(axis, index) * weights)
    if reduction == _NONE and x.rank > 1:
        return losses, None
    total = is_ignored.select(0, weights).reduce("sum", range(x.rank))
    loss = losses.reduce("sum", range(x.rank))
    return (loss / total if reduction == _MEAN else loss), total


@lowers("nll_loss_backward nll_loss2d_backward")
def _nll_loss_backward(
    call: Call,
    grad: Value,
    x: Value,
    target: Value,
    weight: Value | None,
    reduction: int,
    ignored: int,
    total: Value,
) -> Value:
    axis, index, is_ignored, weights = _Targets.of(x, target, weight, ignored)
    grad = grad.reshape(index.shape) if reduction == _NONE else grad
    grad = is_ignored.select(0, -(grad / total if reduction == _MEAN else grad) * weights)
    return index.equals(call.emitter.iota(x.shape[axis], axis, x.rank)).select(grad, 0)


@lowers("searchsorted")
def _searchsorted(
    call: Call,
    edges: Value,
    x: Operand,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Value | None = None,
) -> Value:
    """A count, for which the order of the edges does not matter."""
    x = (x if isinstance(x, Value) else call.emitter.constant(x, "f64")).unsqueeze(-1)
    edges = edges.unsqueeze(-2) if edges.rank > 1 else edges
    is_beyond = x < edges if right or side == "right" else x <= edges
    return is_beyond.select(0, 1).reduce("sum", [-1])


@lowers("bucketize")
def _bucketize(call: Call, x: Operand, edges: Value, **options: Any) -> Value:
    return _searchsorted(call, edges, x, **options)
