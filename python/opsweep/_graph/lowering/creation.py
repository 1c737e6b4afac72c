"""Tensors made from nothing, copies and conversions."""

from __future__ import annotations

from typing import Any

from opsweep._graph.lowering.table import Call, lowers
from opsweep._graph.values import Operand, Value


@lowers("zeros empty empty_strided empty_permuted _efficientzerotensor", is_one_step=True)
@lowers("zeros_like empty_like new_zeros new_empty new_empty_strided", is_one_step=True, unread=1)
@lowers("zero", is_one_step=True, unread=1)
def _zeros(call: Call, *_: Any) -> Value:
    return call.stored(0)


@lowers("ones ones_like new_ones", is_one_step=True, unread=1)
def _ones(call: Call, *_: Any) -> Value:
    return call.stored(1)


@lowers("scalar_tensor full full_like new_full fill", is_one_step=True, unread=1)
def _full(call: Call, *args: Any) -> Value:
    fill: Operand = args[-1]
    return call.convert(fill) if isinstance(fill, Value) else call.stored(fill)


@lowers("arange")
def _arange(call: Call, *args: float, step: float = 1) -> Value:
    start, step = (args[0] if len(args) > 1 else 0), (args[2] if len(args) > 2 else step)
    counts = call.emitter.iota(call.shape[0])
    if start == int(start) and step == int(step):
        return call.convert(counts * int(step) + int(start))
    # PyTorch computes in at least f32, and rounds once.
    call.emitter.float_dtype = "f64" if call.dtype == "f64" else "f32"
    return call.convert(counts * float(step) + float(start))


@lowers("eye", is_one_step=True)
def _eye(call: Call, *_: int) -> Value:
    rows, columns = call.shape
    return call.emitter.iota(rows, 0, 2).equals(call.emitter.iota(columns, 1, 2))


@lowers("clone lift_fresh_copy", is_one_step=True)
def _clone(call: Call, x: Value) -> Value:
    return x


@lowers("_to_copy", is_one_step=True)
def _to_copy(call: Call, x: Value) -> Value:
    return call.convert(x)


@lowers("copy", is_one_step=True, unread=1)
def _copy(call: Call, target: Value, source: Value, non_blocking: bool = False) -> Value:
    return call.convert(source).broadcast(target.shape)
