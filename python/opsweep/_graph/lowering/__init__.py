"""The ATen operators that become primitives directly. PyTorch decomposes the rest into these."""

from opsweep._graph.lowering import (  # noqa: F401
    creation,
    elementwise,
    indexing,
    moves,
    normalization,
    pooling,
    products,
    reductions,
    resampling,
)
from opsweep._graph.lowering.table import LOWERINGS, Call, Lowering

__all__ = ["LOWERINGS", "Call", "Lowering"]
