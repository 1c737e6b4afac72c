#pragma once

#include <cstdint>
#include <span>

#include "kernels/cuda/storage.h"
#include "ops/collectives/collective.h"

/// Kernels on boxes of `size` elements. A block float is read as f32, and cannot be written.
namespace opsweep::cuda {

/// Copies bit for bit. If `from` has no buffers, writes zeros.
void launch_move(const Storage& from, const Storage& to, std::int64_t size, cudaStream_t stream);

/// Reduces the terms in order, as the CPU kernels do.
void launch_reduction(collectives::Reduction reduction, std::span<const Storage> terms,
                      const Storage& to, std::int64_t size, cudaStream_t stream);

}  // namespace opsweep::cuda
