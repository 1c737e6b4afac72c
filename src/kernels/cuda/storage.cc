#include "kernels/cuda/storage.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "opsweep/error.h"
#include "support/integers.h"

namespace opsweep::cuda {
namespace {

Strides broadcast_strides(const Shape& own, const Strides& strides, const Shape& shape) {
  Strides result(shape.size(), 0);
  for (std::size_t back = 1; back <= std::min(own.size(), shape.size()); ++back) {
    if (own[own.size() - back] > 1) result[shape.size() - back] = strides[own.size() - back];
  }
  return result;
}

Strides mapped_strides(const Geometry& geometry) {
  return geometry.placement().is_strided() ? geometry.strides()
                                           : contiguous_strides(geometry.shape());
}

// In the order of Storage::buffers.
std::vector<std::byte*> buffers_of(const Tensor& tensor) {
  const Geometry& geometry = tensor.geometry();
  std::vector<std::byte*> buffers;
  if (geometry.placement().is_sharded()) {
    for (const Shard& shard : geometry.shards()) buffers.push_back(tensor.address({shard.buffer}));
  } else {
    for (std::size_t i = 0; i < geometry.buffer_count(); ++i) {
      buffers.push_back(tensor.address({i, geometry.origin()}));
    }
  }
  return buffers;
}

// A misaligned access would leave the CUDA context unusable for the whole process.
void check_alignment(const std::vector<std::byte*>& buffers, const Geometry& geometry) {
  const int bytes = geometry.is_tiled() ? 16 : element_bits(real_type(geometry.dtype())) / 8;
  for (const std::byte* buffer : buffers) {
    if (reinterpret_cast<std::uintptr_t>(buffer) % bytes == 0) continue;
    throw Error(fmt::format("a GPU needs this {} tensor at a multiple of {} bytes, not at {}",
                            to_string(geometry.dtype()), bytes, fmt::ptr(buffer)));
  }
}

}  // namespace

std::byte* first_element(const Tensor& tensor) {
  const std::vector<std::byte*> buffers = buffers_of(tensor);
  check_alignment(buffers, tensor.geometry());
  return buffers.front();
}

Storage StorageTables::describe(const Tensor& tensor, const Shape& shape) {
  const Geometry& geometry = tensor.geometry();
  const Placement& placement = geometry.placement();
  Storage storage{
      .dtype = tensor.dtype(), .layout = placement.layout, .sharding = placement.sharding};
  if (tensor.size() == 0) return storage;

  const std::vector<std::byte*> buffers = buffers_of(tensor);
  check_alignment(buffers, geometry);
  if (placement.sharding == Sharding::none) {
    storage.data = buffers.front();
  } else {
    storage.buffers =
        tables_.emplace_back(std::as_bytes(std::span(buffers)), stream_).data<std::byte*>();
  }
  storage.map = IndexMap(shape, broadcast_strides(tensor.shape(), mapped_strides(geometry), shape));
  if (placement.is_strided()) return storage;

  storage.height = Divisor(geometry.matrix().height);
  storage.width = Divisor(geometry.matrix().width);
  storage.padded_height = round_up(geometry.matrix().height, geometry.is_tiled() ? kTileSide : 1);
  storage.shard_height = Divisor(geometry.shard_shape().height);
  storage.shard_width = Divisor(geometry.shard_shape().width);
  storage.shards_across = divide_up(geometry.folded().width, geometry.shard_shape().width);
  storage.banks = Divisor(placement.banks);
  return storage;
}

Storage box_of(Storage whole, const Tensor& tensor, const Shape& corner, const Shape& extent) {
  const Strides strides = mapped_strides(tensor.geometry());
  whole.map = IndexMap(extent, strides);
  whole.start = std::inner_product(corner.begin(), corner.end(), strides.begin(), std::int64_t{0});
  return whole;
}

}  // namespace opsweep::cuda
