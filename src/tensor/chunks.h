#pragma once

#include <algorithm>
#include <cstdint>

#include "opsweep/geometry.h"

namespace opsweep {

/// Small enough that a few chunks of floats and doubles stay in the nearest caches.
inline constexpr std::int64_t kChunkElements = 1024;

/// Calls `visit(first, count)` for pieces of at most kChunkElements in row-major order. A piece is
/// whole rows or a part of one row, and never divides a block of a block float.
template <class Visit>
void for_each_chunk(const Geometry& geometry, const Visit& visit) {
  if (geometry.size() == 0) return;
  const std::int64_t width = geometry.matrix().width;
  const std::int64_t rows = std::max<std::int64_t>(kChunkElements / width, 1);
  for (std::int64_t start = 0; start < geometry.size(); start += rows * width) {
    const std::int64_t end = std::min(start + rows * width, geometry.size());
    for (std::int64_t first = start; first < end; first += kChunkElements) {
      visit(first, std::min(kChunkElements, end - first));
    }
  }
}

}  // namespace opsweep
