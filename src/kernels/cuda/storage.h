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
  /// Otherwise, a device array of buffer pointers: the banks, or the shards in row-major order.
  std::byte* const* buffers = nullptr;
  /// Maps a position to an offset from `data` if the tensor is strided, and otherwise to a
  /// row-major position in the tensor itself.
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

/// The address of a strided tensor's first element. Throws Error if it is not a multiple of the
/// element's size.
std::byte* first_element(const Tensor& tensor);

/// Makes Storages, and owns their device arrays of buffer pointers. Those stay valid for work
/// enqueued on `stream` during this object's lifetime.
class StorageTables {
 public:
  explicit StorageTables(cudaStream_t stream) : stream_(stream) {}

  /// Positions are row-major in `shape`, to which the tensor is broadcast. Throws Error for a
  /// buffer that is not aligned to the element size, or to 16 bytes if it is tiled.
  Storage describe(const Tensor& tensor, const Shape& shape);
  Storage describe(const Tensor& tensor) { return describe(tensor, tensor.shape()); }

 private:
  cudaStream_t stream_;
  std::list<Workspace> tables_;
};

/// Restricts the Storage of a whole tensor to a box, so that positions are row-major in that box.
Storage box_of(Storage whole, const Tensor& tensor, const Shape& corner, const Shape& extent);

}  // namespace opsweep::cuda
