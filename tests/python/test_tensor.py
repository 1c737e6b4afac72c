import gc
import weakref

import ml_dtypes
import numpy as np
import pytest

import opsweep
from opsweep import Placement, Tensor


def counting(height, width):
    return np.arange(height * width, dtype=np.float32).reshape(height, width)


def test_a_tensor_shares_an_arrays_memory_both_ways():
    array = counting(4, 6)[::-1, ::2]
    tensor = Tensor(array)
    assert (tensor.shape, tensor.dtype, tensor.strides) == ((4, 3), "f32", (-6, 2))
    for view in (tensor.numpy(), np.asarray(tensor), np.from_dlpack(tensor)):
        assert np.shares_memory(view, array)
        np.testing.assert_array_equal(view, array)
    assert not np.shares_memory(tensor.to().numpy(), array)


def test_views_keep_their_owner_alive_and_no_longer():
    array = counting(4, 6)
    watch = weakref.ref(array)
    views = [Tensor(array).numpy(), Tensor(array).buffers[0], np.from_dlpack(Tensor(array))]
    del array
    while views:
        gc.collect()
        assert watch() is not None
        views.pop()
    assert watch() is None


def test_a_read_only_array_stays_so():
    array = counting(2, 2)
    array.flags.writeable = False
    tensor = Tensor(array)
    assert not tensor.numpy().flags.writeable
    assert tensor.buffers[0].readonly
    with pytest.raises(opsweep.Error, match="read-only"):
        tensor.copy_from(array)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.int32, bool])
@pytest.mark.parametrize("layout", ["row_major", "tile"])
@pytest.mark.parametrize("shard", ["none", "interleaved", "height", "width", "block"])
def test_every_placement_gives_the_array_back(dtype, layout, shard):
    array = counting(70, 45).astype(dtype)
    back = Tensor(array).to(layout=layout, shard=shard, grid=(3, 2)).numpy()
    assert (back.dtype, back.shape, back.tobytes()) == (array.dtype, array.shape, array.tobytes())


def test_a_tile_is_four_faces():
    array = counting(32, 32)
    (buffer,) = Tensor(array).to(layout="tile").buffers
    faces = np.frombuffer(buffer, np.float32).reshape(4, 16, 16)
    np.testing.assert_array_equal(faces[1], array[:16, 16:])


def test_shards_give_their_core_corner_and_bytes():
    array = counting(6, 4)
    tensor = Tensor(array).to(shard="height", grid=(2, 2))
    assert tensor.placement == Placement(shard="height", grid=(2, 2), shard_shape=(2, 4))
    assert [len(buffer) for buffer in tensor.buffers] == [32, 32, 32, 0]
    last = tensor.shards[-1]
    assert (last.core, last.first_row, last.first_column) == ((0, 1), 4, 0)
    np.frombuffer(last.data, np.float32)[:] = -1
    np.testing.assert_array_equal(tensor.numpy(), [*array[:4], [-1] * 4, [-1] * 4])


def test_to_keeps_what_is_not_named():
    tensor = Tensor.zeros((64, 64), "bfloat16", layout="tile", shard="height", grid=(2, 1))
    assert tensor.to("f16").placement == tensor.placement
    assert repr(tensor.to(shard="width")) == (
        "<opsweep.Tensor shape=64x64 dtype=bf16 layout=tile shard=width grid=2x1 "
        "orientation=row_major>"
    )


def test_block_floats_are_tiled_and_share_an_exponent():
    tensor = Tensor(np.array([64, 1, 0.25], np.float32)).to("bfp8")
    assert (tensor.placement.layout, len(tensor.buffers[0])) == ("tile", 64 + 1024)
    assert tensor.numpy().tolist() == [64, 1, 0]


def test_copy_from_rounds_and_may_overlap():
    array = counting(1, 5000)
    Tensor(array).copy_from(array[:, ::-1])
    np.testing.assert_array_equal(array, counting(1, 5000)[:, ::-1])
    tensor = Tensor.zeros((1,), "bf16", layout="tile")
    tensor.copy_from(np.array([259.0]))
    assert tensor.numpy()[0] == 260


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.to("f8"), "unknown dtype 'f8'"),
        (lambda t: t.to(layuot="tile"), "'layuot'.*layout"),
        (lambda t: t.to(shard="height", grid="4x2"), "grid is a pair"),
        (lambda t: t.to("bfp8", layout="row_major"), "only in the tile layout"),
        (lambda t: t.to(shard="height", grid=(3, 3), shard_shape=(32, 32)), "13 shards"),
        (lambda t: t.copy_from(counting(2, 2)), "cannot copy shape 2x2"),
        (lambda t: np.from_dlpack(t.to(layout="tile")), "layout=tile is no array"),
    ],
)
def test_bad_requests_name_their_cause(call, message):
    with pytest.raises(opsweep.Error, match=message):
        call(Tensor(counting(416, 32)))
