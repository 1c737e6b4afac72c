"""Where a rank stands in a mesh, for the backends that run collectives."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from opsweep._backends.adapter import Request


def groups_of(mesh: tuple[int, ...], cluster_axis: int | None) -> tuple[tuple[int, ...], ...]:
    """The ranks that communicate: each line along the axis, or else the whole mesh."""
    ranks = np.arange(math.prod(mesh))
    if cluster_axis is None:
        return (tuple(ranks.tolist()),)
    lines = np.moveaxis(ranks.reshape(mesh), cluster_axis, -1).reshape(-1, mesh[cluster_axis])
    return tuple(map(tuple, lines.tolist()))


@dataclass(frozen=True)
class Place:
    rank: int
    mesh: tuple[int, ...]
    cluster_axis: int | None

    @classmethod
    def of(cls, request: Request) -> Place:
        """The first rank's, for a request that holds the whole mesh."""
        attributes = request.attributes
        return cls(request.rank or 0, attributes["mesh"], attributes.get("cluster_axis"))

    @property
    def group(self) -> tuple[int, ...]:
        return next(each for each in groups_of(self.mesh, self.cluster_axis) if self.rank in each)

    @property
    def position(self) -> int:
        return self.group.index(self.rank)
