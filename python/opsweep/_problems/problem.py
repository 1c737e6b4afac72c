"""What the formats have in common: a reference and its tensors, at any sizes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from opsweep._core import InvalidError
from opsweep._graph.errors import UntraceableError, raising_line
from opsweep._graph.reference import Reference
from opsweep._graph.tracer import Traced, trace
from opsweep._problems.outlining import Outlining, needs_values
from opsweep._problems.sizes import Size

Attributes = Mapping[str, Any]


@dataclass(frozen=True)
class Sample:
    """A problem at one set of sizes. Its tensors have the problem's own dtype."""

    reference: Reference
    dtype: Any
    following: Collection[int]
    """The tensors that take the dtype of a case."""
    varied: Collection[int]
    """The tensors that may have any values."""

    def cast(self, dtype: Any) -> list[Any]:
        return [
            tensor.detach().to(dtype) if index in self.following else tensor.detach()
            for index, tensor in enumerate(self.reference.tensors)
        ]


class Problem(ABC):
    file: Path
    name: str
    summary = ""
    output_names: Sequence[str] = ()
    defaults: dict[str, Any]
    """Of the operator's attributes, after --set."""

    def __init__(self) -> None:
        self._outline: tuple[Attributes, Sample] | None = None
        self._sample: tuple[Attributes, Sample] | None = None

    @abstractmethod
    def declarations(self) -> list[dict[str, Any]]:
        """Of the attributes, as a signature has them."""

    @abstractmethod
    def fit(self, max_elements: int) -> dict[str, Size]:
        """The values for --set with which no input is larger."""

    @abstractmethod
    def _make(self, attributes: Attributes, outlining: Outlining | None) -> Sample:
        """Runs the problem's own code, so it may raise anything."""

    def more_examples(self) -> list[list[tuple[str, str]]]:
        return []

    def outline(self, attributes: Attributes) -> Sample:
        """Large and random tensors are meta tensors, unless the problem reads their values."""
        if self._outline is None or self._outline[0] != attributes:
            self._outline = dict(attributes), self._checked_make(attributes, Outlining())
        return self._outline[1]

    def sample(self, attributes: Attributes) -> Sample:
        """With values. Only an outline knows which of them may be varied."""
        if self._sample is None or self._sample[0] != attributes:
            self._sample = None  # Frees the last one first.
            self._sample = dict(attributes), self._checked_make(attributes, None)
        return self._sample[1]

    def _checked_make(self, attributes: Attributes, outlining: Outlining | None) -> Sample:
        try:
            return self._make(attributes, outlining)
        except InvalidError:
            raise
        except (Exception, SystemExit) as error:
            if outlining and isinstance(error, Exception) and needs_values(error):
                return self.sample(attributes)
            reason = str(error).partition("\n")[0]
            place = raising_line(error) or f" in {self.file}"
            raise InvalidError(
                f"the problem raised {type(error).__name__}{place}: {reason}"
            ) from None

    def trace(self, attributes: Attributes, dtypes: Sequence[Any] | None = None) -> Traced:
        """`dtypes` are those of the outline's tensors, by default their own."""
        outline = self.outline(attributes)
        try:
            return _trace(outline, dtypes)
        except UntraceableError as error:
            # The reference may read integers, or use a random tensor that is a global.
            tensors = outline.reference.tensors
            has_unknown_integers = any(x.is_meta and not x.is_floating_point() for x in tensors)
            if "a meta tensor" not in str(error) and not has_unknown_integers:
                raise
            if "is random" in str(error):
                raise
        return _trace(self.sample(attributes), dtypes)


def _trace(sample: Sample, dtypes: Sequence[Any] | None) -> Traced:
    tensors = sample.cast(sample.dtype)
    stand_ins = [
        torch.empty_like(tensor, dtype=dtype, device="meta")
        if tensor.is_floating_point() or dtype != tensor.dtype
        else tensor
        for tensor, dtype in zip(tensors, dtypes or [x.dtype for x in tensors], strict=True)
    ]
    with torch.no_grad():
        traced = trace(sample.reference.forward(), stand_ins)
    return replace(traced, captured=[each.detach() for each in traced.captured])
