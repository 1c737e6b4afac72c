"""Gives each axis of an operator's inputs a dimension, and says which sizes are swept."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from opsweep import _core
from opsweep._core import Error

_AXIS = re.compile(r"(?P<name>[A-Za-z]\w*)(?:\s*=\s*(?P<extent>\d+))?|(?P<fixed>\d+)", re.ASCII)
# For dimensions without an example. No two are equal, so that a mix-up of axes shows.
_USUAL_EXTENTS = (48, 96, 40, 24, 16, 8, 12, 20, 6, 10, 4)


@dataclass(frozen=True)
class Dimensions:
    extents: dict[str, int]
    """The default of each."""
    axes: list[list[str]]
    """For each input, the name of each axis's dimension, or its extent if that is fixed."""

    def shape(self, index: int) -> tuple[int, ...]:
        return tuple(self.extents.get(axis) or int(axis) for axis in self.axes[index])

    def of_result(self, shape: Sequence[int]) -> list[str]:
        """A guess. The trace of each case has the true shape."""
        names = {extent: name for name, extent in reversed(self.extents.items())}
        return [names.get(extent, f"?{extent}") for extent in shape]


def by_extent(names: Sequence[str], shapes: Sequence[Sequence[int]], free: int) -> Dimensions:
    """Axes of one extent move together. Those of length 1 stay, as do all after `free` inputs."""
    found: dict[int, str] = {}
    axes = [
        [
            found.setdefault(extent, f"{name}_dim{axis}")
            if extent > 1 and index < free
            else str(extent)
            for axis, extent in enumerate(shape)
        ]
        for index, (name, shape) in enumerate(zip(names, shapes, strict=True))
    ]
    return Dimensions({name: extent for extent, name in found.items()}, axes)


def by_name(
    names: Sequence[str], texts: Sequence[str | None], shapes: Sequence[Sequence[int] | None]
) -> Dimensions:
    """From texts such as "M,K". An input without one keeps its shape."""
    extents: dict[str, int] = {}
    axes = []
    for name, text, shape in zip(names, texts, shapes, strict=True):
        if text is None:
            axes.append([str(extent) for extent in shape or ()])
            continue
        parts = _parse(name, text)
        if shape is not None and len(parts) != len(shape):
            raise Error(f"{name} has {len(shape)} axes, but '{text}' names {len(parts)}")
        for axis, part in enumerate(parts):
            typed = part["extent"] or part["fixed"]
            known = {int(typed)} if typed else set()
            known |= {shape[axis]} if shape is not None else set()
            known |= {extents[part["name"]]} if part["name"] in extents else set()
            if len(known) > 1:
                low, *_, high = sorted(known)
                raise Error(f"axis {axis} of {name}, '{part[0]}', is both {low} and {high}")
            if part["name"] and known:
                extents[part["name"]] = known.pop()
        axes.append([part["name"] or part["fixed"] for part in parts])
    named = list(dict.fromkeys(axis for each in axes for axis in each if not axis.isdigit()))
    spare = (extent for extent in _USUAL_EXTENTS if extent not in extents.values())
    return Dimensions({name: extents.get(name) or next(spare, 3) for name in named}, axes)


def _parse(name: str, text: object) -> list[re.Match[str]]:
    if not isinstance(text, str):
        raise Error(f'the axes of {name} are a text such as "M,K", not {text!r}')
    pieces = [piece.strip() for piece in text.strip().removesuffix(",").split(",")]
    parts = [_AXIS.fullmatch(piece) for piece in pieces] if text.strip() else []
    if None in parts:
        wrong = pieces[parts.index(None)]
        raise Error(f"'{wrong}' in the axes of {name} is neither a name nor a number")
    return [part for part in parts if part]


def swept_sizes(
    dimensions: Dimensions, sizes: object, frozen: Collection[str] = ()
) -> dict[str, list[int]]:
    """From the argument `sizes`. A frozen dimension keeps its extent unless that names it."""
    extents = dimensions.extents
    if sizes == "fixed":
        sizes = dict.fromkeys(extents, "fixed")
    if not isinstance(sizes, Mapping | None):
        raise Error(f'sizes is "fixed" or a dict such as {{"K": [64, 128]}}, not {sizes!r}')
    swept = {name: [extents[name]] for name in frozen}
    for name, given in (sizes or {}).items():
        if name not in extents:
            raise Error(_core.unknown_name("dimension", str(name), list(extents)))
        several = isinstance(given, Collection) and not isinstance(given, str)
        values = list(given) if several else [extents[name] if given == "fixed" else given]
        if not values or not all(type(each) is int and each >= 0 for each in values):
            raise Error(f"the sizes of {name} must be whole numbers, not {given!r}")
        swept[name] = values
    return swept
