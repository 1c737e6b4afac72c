"""Our tiles, block floats and shards against TT-NN's."""

import itertools

import numpy as np
import pytest
import torch
import ttnn

from opsweep import InvalidError, Tensor
from opsweep._backends.ttnn_tensors import (
    DTYPES,
    LAYOUTS,
    Chip,
    differences,
    read,
    to_ttnn,
    values_of,
)

CHIP = Chip(grid=(8, 8), dram_banks=12, l1_banks=64)
SHAPES = [(), (5,), (32, 32), (31, 33), (2, 3, 40), (2, 64, 96), (2, 1, 3, 1, 17, 50)]
SHARDED_SHAPES = [(256, 256), (2, 112, 448), (3, 33, 65), (4, 32, 64), (40,)]
GRIDS = [(1, 1), (3, 2), (2, 5), (7, 7), (8, 8)]


def stored_bytes(tensor):
    return np.from_dlpack(tensor.host_buffer().get_shard(ttnn.MeshCoordinate(0, 0))).tobytes()


def random_values(shape, spread=8):
    random = np.random.default_rng(1)
    values = random.normal(size=shape) * 2.0 ** random.integers(-spread, spread, shape)
    return np.array(values, np.float32)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_tiles_have_the_same_bytes(dtype, shape):
    values = random_values(shape)
    ours = Tensor(values).to(dtype, layout="tile")
    theirs = ttnn.from_torch(torch.from_numpy(values), DTYPES[dtype], layout=ttnn.TILE_LAYOUT)
    assert stored_bytes(theirs) == bytes(ours.buffers[0])


@pytest.mark.parametrize("dtype", ["bfp8", "bfp4"])
def test_block_floats_of_any_bits_are_packed_and_read_alike(dtype):
    random = np.random.default_rng(2)
    # Each block lies within a few exponents, anywhere from the subnormals to the NaNs.
    exponents = random.integers(-4, 262, (16384, 1)) - random.integers(0, 9, (16384, 16))
    bits = random.integers(0, 1 << 32, exponents.shape) & 0x807FFFFF | exponents.clip(0, 255) << 23
    values = bits.astype(np.uint32).view(np.float32).reshape(512, 512)
    ours = Tensor(values).to(dtype)
    theirs = ttnn.from_torch(torch.from_numpy(values), DTYPES[dtype], layout=ttnn.TILE_LAYOUT)
    assert stored_bytes(theirs) == bytes(ours.buffers[0])
    assert not differences(read(theirs), values_of(ours)).any()
    assert not differences(read(to_ttnn(ours, ttnn.DRAM_MEMORY_CONFIG)), values_of(ours)).any()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_bfloat16_survives(layout):
    values = (np.arange(65536, dtype=np.uint32) << 16).view(np.float32).reshape(256, 256)
    ours = Tensor(values).to("bf16", layout=layout)
    assert not differences(read(to_ttnn(ours, ttnn.DRAM_MEMORY_CONFIG)), values).any()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_converted_tensor_is_an_ordinary_one(dtype, shape):
    ours = Tensor(random_values(shape)).to(dtype, layout="tile")
    converted = to_ttnn(ours, ttnn.DRAM_MEMORY_CONFIG)
    usual = ttnn.from_torch(torch.zeros(shape), DTYPES[dtype], layout=ttnn.TILE_LAYOUT)
    assert converted.spec == usual.spec
    assert stored_bytes(converted) == bytes(ours.buffers[0])


def sharded_tensors(layout, shard, orientation):
    """Each element holds its row-major number."""
    explicit = [(64, 64), (96, 32), (32, 160)] if shard == "block" else []
    for shape, grid, shard_shape in itertools.product(SHARDED_SHAPES, GRIDS, [None, *explicit]):
        numbers = Tensor(np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape))
        placement = {"layout": layout, "shard": shard, "orientation": orientation, "grid": grid}
        try:
            yield numbers.to(**placement, shard_shape=shard_shape)
        except InvalidError:
            continue


strategies = pytest.mark.parametrize("shard", ["height", "width", "block", "matrix"])
orientations = pytest.mark.parametrize("orientation", ["row_major", "col_major"])


@strategies
@orientations
@pytest.mark.parametrize("layout", LAYOUTS)
def test_ttnn_accepts_our_shards(layout, shard, orientation):
    tensors = list(sharded_tensors(layout, shard, orientation))
    assert len(tensors) >= 10
    for ours in tensors:
        rows = (ours.placement.shard_shape or (1,))[0]
        if layout == "row_major" and len(ours.shape) == 1 and rows > 1:
            with pytest.raises(NotImplementedError, match="one row"):
                CHIP.memory_config(ours)
            continue
        config = CHIP.memory_config(ours)
        values = torch.from_numpy(values_of(ours))
        theirs = ttnn.from_torch(values, layout=LAYOUTS[layout], memory_config=config)
        assert theirs.spec.memory_config == config
        assert np.array_equal(read(to_ttnn(ours, config)), values)
        assert np.prod(config.shard_spec.shape) * 4 == len(ours.shards[0].data)


@strategies
@orientations
def test_each_core_gets_the_same_tiles(shard, orientation):
    distribution = ttnn.ShardDistributionStrategy
    for ours in sharded_tensors("tile", shard, orientation):
        config = CHIP.memory_config(ours)
        theirs = to_ttnn(ours, config)
        *outer, width = theirs.padded_shape
        mapping = ttnn._ttnn.bfp_utils.compute_shard_page_mapping(
            [int(np.prod(outer)), width],
            config.shard_spec.shape,
            32,
            32,
            config.shard_spec.grid,
            config.shard_spec.orientation,
            distribution.GRID_2D
            if config.memory_layout == ttnn.TensorMemoryLayout.BLOCK_SHARDED
            else distribution.ROUND_ROBIN_1D,
        )
        their_tiles = np.frombuffer(stored_bytes(theirs), np.float32).reshape(-1, 1024)
        expected = {
            (core.x, core.y): [their_tiles[page].tobytes() for page in pages]
            for core, pages in mapping
            if pages
        }
        # The unused end of an uneven shard is all zeros, unlike any real tile here.
        found = {
            each.core: [
                tile.tobytes()
                for tile in np.frombuffer(each.data, np.float32).reshape(-1, 1024)
                if tile.any()
            ]
            for each in ours.shards
        }
        assert found == expected, repr(ours)


@strategies
@orientations
def test_even_shards_equal_those_of_ttnns_own_helper(shard, orientation):
    shape, grid = (4, 128, 256) if shard != "matrix" else (2, 64, 128), (4, 2)
    ours = Tensor.zeros(shape, layout="tile", shard=shard, grid=grid, orientation=orientation)
    assert CHIP.memory_config(ours) == ttnn.create_sharded_memory_config(
        shape,
        ttnn.CoreGrid(x=grid[0], y=grid[1]),
        getattr(ttnn.ShardStrategy, "BLOCK" if shard == "matrix" else shard.upper()),
        getattr(ttnn.ShardOrientation, orientation.upper()),
        use_height_and_width_as_shard_shape=shard == "matrix",
    )


@pytest.mark.parametrize(
    ("shard", "shard_shape", "words"),
    [
        ("height", (32, 64), "Number of shards"),
        ("block", (32, 32), "Number of shards"),
        ("height", (416, 32), "must match physical width"),
        ("block", (200, 64), "must be tile"),
    ],
)
def test_ttnn_refuses_the_placements_that_we_call_invalid(shard, shard_shape, words):
    with pytest.raises(InvalidError):
        Tensor.zeros((416, 64), layout="tile", shard=shard, grid=(3, 3), shard_shape=shard_shape)
    valid = CHIP.memory_config(Tensor.zeros((416, 64), layout="tile", shard=shard, grid=(3, 3)))
    shards = ttnn.ShardSpec(valid.shard_spec.grid, shard_shape, valid.shard_spec.orientation)
    config = ttnn.MemoryConfig(valid.memory_layout, valid.buffer_type, shards)
    with pytest.raises(RuntimeError, match=words):
        ttnn.from_torch(torch.zeros(416, 64), layout=ttnn.TILE_LAYOUT, memory_config=config)


def test_the_number_of_banks_chooses_the_memory():
    def config(**placement):
        return CHIP.memory_config(Tensor.zeros((64, 64), **placement))

    assert config() == config(shard="interleaved", banks=12) == ttnn.DRAM_MEMORY_CONFIG
    assert config(shard="interleaved", banks=64) == ttnn.L1_MEMORY_CONFIG
