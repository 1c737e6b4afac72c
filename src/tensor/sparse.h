#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "opsweep/tensor.h"

/// A sparse tensor has strides that spread few elements over a large buffer. The holes between them
/// are never touched, so they take addresses but no memory or time.
namespace opsweep {

bool is_sparse(const Geometry& geometry);

/// About how much memory the tensor takes, if only its `used_bytes` are touched.
std::size_t resident_bytes(const Geometry& geometry);

/// Its buffers; or if it is sparse, each run of elements with a little of the holes on both sides,
/// by rising address. Tensors of one geometry have pieces of the same sizes.
std::vector<std::span<std::byte>> used_bytes(const Tensor& tensor);

/// Zeroed pages that take memory only once they are written, with that many inaccessible bytes on
/// each side. `fence_bytes` is a multiple of the page size. Throws std::bad_alloc.
std::shared_ptr<std::byte> map_sparse(std::size_t bytes, std::size_t fence_bytes = 0);

}  // namespace opsweep
