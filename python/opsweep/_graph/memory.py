"""Views and writes. Every view of PyTorch's is a shape, strides and an offset in a storage, so
reading and writing by those covers all view operators at once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from opsweep._graph.values import Shape, Value


class Geometry(NamedTuple):
    shape: Shape
    strides: Shape
    offset: int = 0

    @staticmethod
    def packed(shape: Sequence[int], order: Sequence[int] | None = None) -> Geometry:
        """Without gaps. `order` has the axes from the outermost in."""
        strides, stride = [0] * len(shape), 1
        for axis in reversed(range(len(shape)) if order is None else order):
            strides[axis] = stride
            stride *= max(shape[axis], 1)
        return Geometry(tuple(shape), tuple(strides))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def span(self) -> int:
        """The elements that a storage needs to hold it."""
        last = sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True))
        return self.offset + last + 1 if self.size else 0

    def order(self) -> list[int]:
        return sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis])

    def moving_axes(self) -> list[int]:
        """Those along which the address changes, from the outermost in."""
        return [axis for axis in self.order() if self.shape[axis] > 1 and self.strides[axis]]

    def is_dense(self) -> bool:
        expected = 1
        for axis in reversed(self.moving_axes()):
            if self.strides[axis] != expected:
                return False
            expected *= self.shape[axis]
        return self.offset == 0 and expected == self.size


class _Slice(NamedTuple):
    extent: int
    start: int
    length: int
    step: int


class Storage:
    """The present contents of one allocation."""

    def __init__(self, geometry: Geometry, value: Value, sources: int) -> None:
        self.size = geometry.span
        self.sources = sources
        """A bit for each graph input that the contents may depend on."""
        self.version = 0
        self._owner = geometry
        self._views = {geometry: value}
        # The elements in the order of their addresses, in any shape. Made when first needed.
        self._elements: Value | None = None
        if self.size and not geometry.is_dense():
            self._elements = value.emitter.full([self.size], 0, value.dtype)
            self.write(geometry, value)

    def read(self, view: Geometry) -> Value:
        if view not in self._views:
            self._views[view] = self._read(view)
        return self._views[view]

    def write(self, view: Geometry, value: Value) -> None:
        if view.size == 0:
            return
        if view.size == self.size and view.is_dense():
            self._owner, self._elements = view, None
        else:
            self._elements = self._written(view, value)
        self._views = {view: value}
        self.version += 1

    def elements(self) -> Value:
        if self._elements is None:
            self._elements = _in_address_order(self._views[self._owner], self._owner)
        return self._elements

    def _read(self, view: Geometry) -> Value:
        if view.size == 0:
            other = next(iter(self._views.values()))
            return other.emitter.full(view.shape, 0, other.dtype)
        value = self.elements()
        if (slices := self._slices(view)) is None:
            value = _strided(value, view)
        else:
            value = value.reshape([each.extent for each in slices])
            for axis, (_, start, length, step) in enumerate(slices):
                value = value.slice(axis, start, length, step)
        axes = view.moving_axes()
        value = value.reshape([view.shape[axis] for axis in axes]).unpermute(axes)
        distinct = [n if axis in axes else 1 for axis, n in enumerate(view.shape)]
        return value.reshape(distinct).broadcast(view.shape)

    def _written(self, view: Geometry, value: Value) -> Value:
        value = _in_address_order(value, view)
        if (slices := self._slices(view)) is None:
            addresses = _strided(value.emitter.iota(self.size), view).reshape([value.size])
            return self.elements().reshape([self.size]).scatter(0, addresses, value.along(0, 1))
        outers = [self.elements().reshape([each.extent for each in slices])]
        for axis, (_, start, length, step) in enumerate(slices[:-1]):
            outers.append(outers[-1].slice(axis, start, length, step))
        value = value.reshape([each.length for each in slices])
        for axis in reversed(range(len(slices))):
            value = outers[axis].with_slice(axis, slices[axis].start, slices[axis].step, value)
        return value

    def _slices(self, view: Geometry) -> list[_Slice] | None:
        """A shape for the storage in which the view is a slice of each axis, if there is one. It
        keeps the owner's axes where it can, since joining them hides rows from the evaluator."""
        owner_strides = [*(self._owner.strides[axis] for axis in self._owner.moving_axes()), 1]
        slices = []
        block, reach = self.size, view.span - view.offset

        def fits(cell: int) -> bool:
            return block % cell == 0 and view.offset % cell + reach <= cell

        def cut(cell: int, length: int, step: int) -> None:
            nonlocal block
            slices.append(_Slice(block // cell, view.offset % block // cell, length, step))
            block = cell

        def skip_fixed_axes() -> None:
            for cell in owner_strides:
                if cell < block and fits(cell):
                    cut(cell, 1, 1)

        for axis in view.moving_axes():
            skip_fixed_axes()
            length, stride = view.shape[axis], view.strides[axis]
            reach -= (length - 1) * stride
            cells = (*owner_strides, math.gcd(block, stride))
            cell = next((cell for cell in cells if stride % cell == 0 and fits(cell)), None)
            if cell is None:
                return None
            cut(cell, length, stride // cell)
        skip_fixed_axes()
        return slices


def _in_address_order(value: Value, view: Geometry) -> Value:
    """With only the moving axes."""
    axes = view.moving_axes()
    for axis in range(value.rank):
        if axis not in axes:
            value = value.slice(axis, 0, 1)
    kept = sorted(axes)
    value = value.reshape([view.shape[axis] for axis in kept])
    return value.permute([kept.index(axis) for axis in axes])


def _strided(elements: Value, view: Geometry) -> Value:
    """Any view, even one that overlaps itself, with its moving axes after one of length 1."""
    value = elements.along(0, 1).slice(0, view.offset, view.span - view.offset)
    for axis in view.moving_axes():
        value = value.windows(0, view.shape[axis], 1, view.strides[axis])
    return value
