"""Where a rank stands in a mesh, for the backends that run collectives."""

from __future__ import annotations

import math
from dataclasses import dataclass

from opsweep._backends.adapter import Request


def groups_of(mesh: tuple[int, ...], cluster_axis: int | None) -> tuple[tuple[int, ...], ...]:
    """The ranks that communicate: each line along the axis, or else the whole mesh."""
    ranks, width = tuple(range(math.prod(mesh))), mesh[-1]
    if cluster_axis is None:
        return (ranks,)
    if cluster_axis == len(mesh) - 1:
        return tuple(ranks[first : first + width] for first in ranks[::width])
    return tuple(ranks[first::width] for first in range(width))


@dataclass(frozen=True)
class Place:
    rank: int
    mesh: tuple[int, ...]
    cluster_axis: int | None

    @classmethod
    def of(cls, request: Request) -> Place:
        """The request's place in the mesh, or rank 0's if the request holds the whole mesh."""
        attributes = request.attributes
        return cls(request.rank or 0, attributes["mesh"], attributes.get("cluster_axis"))

    @property
    def group(self) -> tuple[int, ...]:
        return next(each for each in groups_of(self.mesh, self.cluster_axis) if self.rank in each)

    @property
    def position(self) -> int:
        return self.group.index(self.rank)
