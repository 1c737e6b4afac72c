"""What a lowering is, and the table of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from opsweep._graph.inference import Spec
from opsweep._graph.recording import Recording
from opsweep._graph.tensors import FLOATS, FP8_ROUNDINGS, GRAPH_DTYPES
from opsweep._graph.values import Operand, Shape, Value

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Call:
    """One call of an operator. `shape` and `dtype` are those of its first result."""

    def __init__(self, recording: Recording, specs: Sequence[Spec | None], args: Any) -> None:
        first = next(spec for spec in specs if spec)
        self.emitter = recording.emitter
        self.args = args
        """With tensors, where the lowering gets their values."""
        self.shape: Shape = first.geometry.shape
        self.torch_dtype = first.dtype
        is_float = first.dtype.is_floating_point
        self.dtype: str = self.emitter.float_dtype if is_float else GRAPH_DTYPES[first.dtype]
        self._recording = recording
        self._is_step = recording.operator_dtype is not None

    def convert(self, x: Value) -> Value:
        """To the result's dtype. Between floats, this is left out inside another operator."""
        if self.torch_dtype in FP8_ROUNDINGS:
            return x.apply(FP8_ROUNDINGS[self.torch_dtype], dtype="bf16")
        if self._is_step and self.dtype in FLOATS:
            return x if x.is_float else x.cast(GRAPH_DTYPES[self.torch_dtype])
        return x.cast(self.dtype)

    def stored(self, x: Operand, dtype: Any = None) -> Value:
        """An operand that PyTorch converts before it uses it, by default to the result's dtype."""
        dtype = dtype or self.torch_dtype
        name = GRAPH_DTYPES[dtype]
        if isinstance(x, Value):
            is_rounded = dtype.itemsize == 2 and x.is_float and not self._is_step
            return x.cast(name) if is_rounded else x
        if not dtype.is_floating_point:
            return self.emitter.constant(bool(x) if name == "bool" else int(x), name)
        value = self.emitter.constant(x, name)
        if dtype in FP8_ROUNDINGS:
            return value.apply(FP8_ROUNDINGS[dtype], dtype="bf16")
        is_exact = not math.isfinite(x) or (abs(x) <= 256 and x == int(x))
        return value.converted(name) if dtype.itemsize == 2 and not is_exact else value

    def wrapped(self, x: Value) -> Value:
        """Arithmetic on narrow integers overflows, and on bool saturates."""
        return x if self.dtype in (*FLOATS, "i64") else x.converted(self.dtype)

    def zeros(self, shape: Sequence[int]) -> Value:
        return self.emitter.full(shape, 0, self.dtype)

    def table(self, array: Any) -> Value:
        """A NumPy array, as a captured tensor."""
        return self._recording.table(array)


class Lowering(NamedTuple):
    function: Callable[..., Any]
    """Takes a Call and the operator's arguments, with values for tensors and without keywords such
    as dtype. Its results are then reshaped, or else broadcast, to the operator's shapes."""
    is_one_step: bool
    """Otherwise its nodes are fused."""
    unread: int
    """How many leading arguments give only their shape and dtype."""
    takes_masks: bool


LOWERINGS: dict[str, Lowering] = {}


def lowers(
    names: str, *, is_one_step: bool = False, unread: int = 0, takes_masks: bool = False
) -> Callable[[_Function], _Function]:
    """`names` are operators, or single overloads such as max.dim."""

    def register(function: _Function) -> _Function:
        for name in names.split():
            LOWERINGS[name] = Lowering(function, is_one_step, unread, takes_masks)
        return function

    return register


def per_axis(numbers: Sequence[int] | int, count: int) -> list[int]:
    """ATen lets one number stand for all spatial axes."""
    numbers = [numbers] if isinstance(numbers, int) else list(numbers)
    return numbers * count if len(numbers) == 1 else numbers
