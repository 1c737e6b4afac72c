"""Nodes of a graph under construction, with the operators of an array."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from opsweep import _core
from opsweep._graph.tensors import FLOATS

Shape: TypeAlias = tuple[int, ...]
Operand: TypeAlias = "Value | float"


class Emitter:
    """A builder, and the dtype that floating results get unless they name one."""

    def __init__(self) -> None:
        self.builder = _core.GraphBuilder()
        self.float_dtype = "f32"
        self.index_extents: dict[int, int] = {}

    def value(self, node: int, dtype: str | None = None) -> Value:
        return Value(self, node, dtype)

    def constant(self, number: float, dtype: str) -> Value:
        return self.value(self.builder.constant(float(number), dtype))

    def full(self, shape: Sequence[int], number: float, dtype: str) -> Value:
        return self.constant(number, dtype).broadcast(shape)

    def iota(self, count: int, axis: int = 0, rank: int = 1) -> Value:
        return self.value(self.builder.iota(count)).along(axis, rank)

    def result_dtype(self, *operands: Operand) -> str:
        for operand in operands:
            if operand.is_float if isinstance(operand, Value) else isinstance(operand, float):
                return self.float_dtype
        return "i64"

    def apply(self, name: str, *operands: Operand, dtype: str | None = None) -> Value:
        dtype = dtype or self.result_dtype(*operands)
        nodes = [(x if isinstance(x, Value) else self.constant(x, dtype)).node for x in operands]
        node = self.builder.apply(name, nodes, dtype)
        return self.value(node, dtype if name in ("negate", "minimum") else None)

    def concat(self, values: Iterable[Value], axis: int) -> Value:
        parts = [part for value in values for part in value.parts_along(axis)]
        if len(parts) == 1:
            return parts[0]
        nodes, dtype = [part.node for part in parts], parts[0].dtype
        if len({part.node_dtype for part in parts}) > 1 and parts[0].node_dtype != dtype:
            nodes[0] = parts[0].widened().node  # The first part gives the node its dtype.
        result = self.value(self.builder.concat(nodes, axis), dtype)
        result.parts = (axis, parts)
        return result


class Value:
    """Axes may count from the end. A move that changes nothing makes no node."""

    __slots__ = ("dtype", "emitter", "node", "origin", "parts", "shape")

    def __init__(self, emitter: Emitter, node: int, dtype: str | None) -> None:
        self.emitter = emitter
        self.node = node
        self.shape: Shape = tuple(emitter.builder.shape(node))
        # The node's own may be narrower, since a conversion that is exact makes no node.
        self.dtype: str = dtype or self.node_dtype
        # The integer input whose elements these are.
        self.origin: int | None = None
        # Of a concatenation. Slices go to the parts, so a loop that fills a tensor row by row
        # leaves one concatenation and not a chain of them.
        self.parts: tuple[int, list[Value]] | None = None

    @property
    def node_dtype(self) -> str:
        return self.emitter.builder.dtype(self.node)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_float(self) -> bool:
        return self.dtype in FLOATS

    def _moved(self, node: int) -> Value:
        result = Value(self.emitter, node, self.dtype)
        result.origin = self.origin
        return result

    def indexing(self, extent: int) -> Value:
        """Notes that these are indices into an axis of that extent."""
        if self.origin is not None:
            extents = self.emitter.index_extents
            extents[self.origin] = min(extent, extents.get(self.origin, extent))
        return self

    def reshape(self, shape: Sequence[int]) -> Value:
        if tuple(shape) == self.shape:
            return self
        return self._moved(self.emitter.builder.reshape(self.node, list(shape)))

    def along(self, axis: int, rank: int) -> Value:
        """All elements on one axis of that many."""
        return self.reshape([self.size if each == axis % rank else 1 for each in range(rank)])

    def unsqueeze(self, axis: int) -> Value:
        axis %= self.rank + 1
        return self.reshape((*self.shape[:axis], 1, *self.shape[axis:]))

    def broadcast(self, shape: Sequence[int]) -> Value:
        if tuple(shape) == self.shape:
            return self
        return self._moved(self.emitter.builder.broadcast(self.node, list(shape)))

    def permute(self, order: Sequence[int]) -> Value:
        if list(order) == list(range(self.rank)):
            return self
        return self._moved(self.emitter.builder.permute(self.node, list(order)))

    def unpermute(self, order: Sequence[int]) -> Value:
        return self.permute(sorted(range(self.rank), key=order.__getitem__))

    def move_axis(self, source: int, destination: int) -> Value:
        order = list(range(self.rank))
        order.insert(destination % self.rank, order.pop(source))
        return self.permute(order)

    def parts_along(self, axis: int) -> list[Value]:
        return self.parts[1] if self.parts and self.parts[0] == axis else [self]

    def slice(self, axis: int, start: int, count: int, step: int = 1) -> Value:
        axis %= self.rank
        if count == self.shape[axis] and step > 0:
            return self
        if step != 1 or count == 0 or len(parts := self.parts_along(axis)) == 1:
            return self._moved(self.emitter.builder.slice(self.node, axis, start, count, step))
        kept = []
        for part in parts:
            first, end = max(start, 0), min(start + count, part.shape[axis])
            if first < end:
                kept.append(part.slice(axis, first, end - first))
            start -= part.shape[axis]
        return self.emitter.concat(kept, axis)

    def with_slice(self, axis: int, start: int, step: int, part: Value) -> Value:
        """With `part` in place of that slice."""
        axis %= self.rank
        count, extent = part.shape[axis], self.shape[axis]
        if step != 1 and count > 1:
            return self.scatter(
                axis, self.emitter.iota(count, axis, self.rank) * step + start, part
            )
        before = [self.slice(axis, 0, start)] if start else []
        end = start + count
        after = [self.slice(axis, end, extent - end)] if end < extent else []
        return self.emitter.concat([*before, part, *after], axis)

    def pad(self, axis: int, before: int, after: int, fill: float = 0) -> Value:
        if before == after == 0:
            return self
        node = self.emitter.builder.pad(self.node, axis % self.rank, before, after, float(fill))
        return self.emitter.value(node, self.dtype)

    def windows(self, axis: int, size: int, step: int, dilation: int) -> Value:
        return self._moved(self.emitter.builder.windows(self.node, axis, size, step, dilation))

    def fold(self, axis: int, extent: int, step: int, dilation: int) -> Value:
        node = self.emitter.builder.fold(self.widened().node, axis, extent, step, dilation)
        return self.emitter.value(node)

    def gather(self, axis: int, indices: Value) -> Value:
        node = self.emitter.builder.gather(self.node, indices.node, axis % self.rank)
        return self.emitter.value(node, self.dtype)

    def scatter(self, axis: int, indices: Value, updates: Value, mode: str = "set") -> Value:
        builder, base = self.emitter.builder, self.widened()
        node = builder.scatter(base.node, indices.node, updates.node, axis % self.rank, mode)
        return self.emitter.value(node, self.dtype)

    def widened(self) -> Value:
        """As a node of its own dtype, for primitives that take theirs from an operand."""
        if self.node_dtype == self.dtype:
            return self
        return self.apply("cast", dtype=self.dtype) if self.is_float else self.apply("add", 0)

    def cast(self, dtype: str) -> Value:
        return self if dtype == self.dtype else self.converted(dtype)

    def converted(self, dtype: str) -> Value:
        """Also to its own dtype, which rounds a constant and wraps an integer."""
        result = self.emitter.value(self.emitter.builder.cast(self.node, dtype), dtype)
        if not result.is_float and dtype != "bool":
            result.origin = self.origin
        return result

    def reduce(self, name: str, axes: Iterable[int], dtype: str | None = None) -> Value:
        """The axes keep a length of 1."""
        if not (axes := sorted(axis % self.rank for axis in axes if self.rank)):
            return self
        is_selection = name in ("max", "min")
        dtype = dtype or (self.dtype if is_selection else self.emitter.result_dtype(self))
        return self.emitter.value(self.emitter.builder.reduce(name, self.node, axes, dtype), dtype)

    def scan(self, name: str, axis: int, dtype: str) -> Value:
        if self.rank == 0:
            return self
        node = self.emitter.builder.scan(name, self.node, axis % self.rank, dtype)
        return self.emitter.value(node, dtype)

    def argmax(self, axis: int, is_largest: bool = True) -> Value:
        node = self.emitter.builder.argmax(self.node, axis % self.rank, is_largest)
        return self.emitter.value(node)

    def apply(self, name: str, *others: Operand, dtype: str | None = None) -> Value:
        return self.emitter.apply(name, self, *others, dtype=dtype)

    def select(self, if_true: Operand, if_false: Operand, dtype: str | None = None) -> Value:
        dtype = dtype or self.emitter.result_dtype(if_true, if_false)
        return self.apply("select", if_true, if_false, dtype=dtype)

    def equals(self, other: Operand) -> Value:
        return self.apply("equal", other)

    def __lt__(self, other: Operand) -> Value:
        return self.apply("less", other)

    def __le__(self, other: Operand) -> Value:
        return self.apply("less_equal", other)

    def __neg__(self) -> Value:
        return self.apply("negate")

    def __add__(self, other: Operand) -> Value:
        return self if other == 0 else self.apply("add", other)

    def __sub__(self, other: Operand) -> Value:
        return self if other == 0 else self.apply("subtract", other)

    def __rsub__(self, other: float) -> Value:
        return self.emitter.apply("subtract", other, self)

    def __mul__(self, other: Operand) -> Value:
        if isinstance(other, Value) and other.node == self.node:
            return self.apply("square")
        return self if other == 1 else self.apply("multiply", other)

    def __truediv__(self, other: Operand) -> Value:
        return self.apply("divide", other, dtype=self.emitter.float_dtype)

    def __floordiv__(self, other: Operand) -> Value:
        return self.apply("floor_divide", other)

    def __matmul__(self, other: Value) -> Value:
        dtype = self.emitter.result_dtype(self, other)
        return self.emitter.value(self.emitter.builder.matmul(self.node, other.node, dtype))
