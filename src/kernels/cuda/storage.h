#pragma once

#include <cstddef>
#include <cstdint>
#include <list>

#include "kernels/cuda/index_map.h"
#include "kernels/cuda/runtime.h"
#include "opsweep/tensor.h"

namespace opsweep::cuda {

/// A Geometry and its buffers, in the form that storage.cuh reads on the device.
struct Storage {
  DType dtype = DType::f32;
  Layout layout = Layout::row_major;
  Sharding sharding = Sharding::none;
  /// The first element, if there is one buffer.
  std::byte* data = nullptr;
  /// Otherwise on the device: the banks, or the shards row by row.
  std::byte* const* buffers = nullptr;
  /// To an offset from `data` if the tensor is strided, and otherwise to its own position.
  IndexMap map;
  /// Added to what `map` gives.
  std::int64_t start = 0;

  // For tiles, shards and banks.
  Divisor height;
  Divisor width;
  std::int64_t padded_height = 1;
  Divisor shard_height;
  Divisor shard_width;
  std::int64_t shards_across = 1;
  Divisor banks;

  [[nodiscard]] constexpr bool is_strided() const {
    return layout == Layout::row_major && sharding == Sharding::none;
  }
};

/// Of a strided tensor. Throws Error if the address is not a multiple of the element's size.
std::byte* first_element(const Tensor& tensor);

/// Makes Storages, and keeps their tables of buffers for work on `stream` while it lives.
class StorageTables {
 public:
  explicit StorageTables(cudaStream_t stream) : stream_(stream) {}

  /// Positions count through `shape`, to which the tensor's own broadcasts. Throws Error for an
  /// address that the device cannot read: one off the element size, or tiles off 16 bytes.
  Storage describe(const Tensor& tensor, const Shape& shape);
  Storage describe(const Tensor& tensor) { return describe(tensor, tensor.shape()); }

 private:
  cudaStream_t stream_;
  std::list<Workspace> tables_;
};

/// From the Storage of a whole tensor, one whose positions count through a box of it.
Storage box_of(Storage whole, const Tensor& tensor, const Shape& corner, const Shape& extent);

}  // namespace opsweep::cuda
