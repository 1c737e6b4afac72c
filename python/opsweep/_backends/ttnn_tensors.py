"""Our tensors and placements as TT-NN's. Everything here happens on the host.

What TT-NN cannot express raises NotImplementedError, with the reason."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import ttnn
from numpy.typing import NDArray

from opsweep._tensor import Tensor

DTYPES = {
    "f32": ttnn.float32,
    "bf16": ttnn.bfloat16,
    "bfp8": ttnn.bfloat8_b,
    "bfp4": ttnn.bfloat4_b,
}
LAYOUTS = {"row_major": ttnn.ROW_MAJOR_LAYOUT, "tile": ttnn.TILE_LAYOUT}

_SHARDINGS = {
    "height": ttnn.TensorMemoryLayout.HEIGHT_SHARDED,
    "width": ttnn.TensorMemoryLayout.WIDTH_SHARDED,
    "block": ttnn.TensorMemoryLayout.BLOCK_SHARDED,
    "matrix": ttnn.TensorMemoryLayout.BLOCK_SHARDED,
}
_ORIENTATIONS = {
    "row_major": ttnn.ShardOrientation.ROW_MAJOR,
    "col_major": ttnn.ShardOrientation.COL_MAJOR,
}
_TILE_SIDE = 32

Values = NDArray[np.float32]


@dataclass(frozen=True)
class Chip:
    """A device's core grid and bank counts, which a placement must fit."""

    grid: tuple[int, int]
    dram_banks: int
    l1_banks: int

    def memory_config(self, tensor: Tensor) -> Any:
        placement = tensor.placement
        if placement.shard == "none":
            return ttnn.DRAM_MEMORY_CONFIG
        if placement.shard == "interleaved":
            return self._interleaved(placement.banks)
        x, y = placement.grid
        if x > self.grid[0] or y > self.grid[1]:
            raise NotImplementedError(f"the device has only {self.grid[0]}x{self.grid[1]} cores")
        if 0 in tensor.shape:
            raise NotImplementedError("TT-NN cannot shard an empty tensor")
        if len(_padded_shape(tensor)) < 2 and _shard_shape(tensor)[0] > 1:
            raise NotImplementedError("TT-NN's shards of a row-major vector have one row")
        # Not create_sharded_memory_config, which ignores padding and refuses an uneven last shard.
        cores = ttnn.CoreRange(ttnn.CoreCoord(0, 0), ttnn.CoreCoord(x - 1, y - 1))
        shards = ttnn.ShardSpec(
            ttnn.CoreRangeSet({cores}), _shard_shape(tensor), _ORIENTATIONS[placement.orientation]
        )
        return ttnn.MemoryConfig(_SHARDINGS[placement.shard], ttnn.BufferType.L1, shards)

    def _interleaved(self, banks: int) -> Any:
        """TT-NN always interleaves over every bank, so the bank count selects DRAM or L1."""
        if banks == self.dram_banks:
            return ttnn.DRAM_MEMORY_CONFIG
        if banks == self.l1_banks:
            return ttnn.L1_MEMORY_CONFIG
        raise NotImplementedError(
            f"the device interleaves with banks={self.dram_banks} (DRAM) "
            f"or banks={self.l1_banks} (L1) only"
        )


def to_ttnn(tensor: Tensor, memory_config: Any) -> Any:
    """A TT-NN host tensor in the final dtype and layout, with our tile padding preserved. Moving it
    to a device is then a plain copy. If given a device, from_torch may convert on the device, which
    rounds differently."""
    if tensor.dtype not in DTYPES:
        raise NotImplementedError(f"TT-NN has no {tensor.dtype}")
    dtype, layout = DTYPES[tensor.dtype], LAYOUTS[tensor.placement.layout]
    padded = _padded_shape(tensor)
    if padded == tensor.shape:
        return ttnn.from_torch(_to_torch(tensor), dtype, layout=layout, memory_config=memory_config)
    # pad_value cannot be used: in a block float, it would affect the shared exponents.
    whole = Tensor.zeros(padded, tensor.dtype, **tensor.placement._asdict())
    for destination, source in zip(whole.buffers, tensor.buffers, strict=True):
        destination[:] = source
    tiles = ttnn.from_torch(_to_torch(whole), dtype, layout=layout)
    return ttnn.reshape(tiles, ttnn.Shape(tensor.shape), ttnn.Shape(padded))


def values_of(tensor: Tensor) -> Values:
    """f32 holds every value of every dtype of TT-NN's that we use."""
    return np.array(tensor.numpy(), dtype=np.float32, order="C")


def read(tensor: Any) -> Values:
    """The values of one of TT-NN's tensors, wherever it lies."""
    values: Values = ttnn.to_torch(tensor).float().numpy()
    return values


def differences(a: Values, b: Values) -> NDArray[np.bool_]:
    """Where the bits differ, though any NaN equals another."""
    differs: NDArray[np.bool_] = a.view(np.uint32) != b.view(np.uint32)
    return differs & ~(np.isnan(a) & np.isnan(b))


def _to_torch(tensor: Tensor) -> Any:
    values = torch.from_numpy(values_of(tensor))
    return values.bfloat16() if tensor.dtype == "bf16" else values


def _padded_shape(tensor: Tensor) -> tuple[int, ...]:
    if tensor.placement.layout != "tile":
        return tensor.shape
    return (*tensor.shape[:-2], *(side + -side % _TILE_SIDE for side in _last_two(tensor.shape)))


def _last_two(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (1, 1, *shape)[-2:]


def _shard_shape(tensor: Tensor) -> tuple[int, ...]:
    placement = tensor.placement
    if placement.shard_shape is not None:
        return placement.shard_shape
    matrix = _last_two(_padded_shape(tensor))
    return matrix if placement.orientation == "row_major" else matrix[::-1]
