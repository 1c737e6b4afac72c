#pragma once

#include "kernels/cuda/index_map.h"
#include "kernels/cuda/launch.cuh"

namespace opsweep::cuda {

struct Division {
  std::int64_t quotient;
  std::int64_t remainder;
};

OPSWEEP_DEVICE Division divide(std::int64_t number, const Divisor& divisor) {
  const auto n = static_cast<std::uint64_t>(number);
  const int shift = 64 - __clzll(divisor.value - 1);
  const auto quotient = static_cast<std::int64_t>((__umul64hi(divisor.magic, n) + n) >> shift);
  return {quotient, number - quotient * divisor.value};
}

/// The position must lie within the map's shape.
OPSWEEP_DEVICE std::int64_t offset_of(std::int64_t position, const IndexMap& map) {
  std::int64_t offset = 0;
#pragma unroll 1
  for (int d = 0; d < map.rank - 1; ++d) {
    const auto [outer, index] = divide(position, map.dimensions[d].size);
    offset += index * map.dimensions[d].stride;
    position = outer;
  }
  return offset + position * map.dimensions[map.rank - 1].stride;
}

/// The length of the unit-stride run that starts at `position`: at least 1.
OPSWEEP_DEVICE std::int64_t run_length(std::int64_t position, const IndexMap& map) {
  const IndexMap::Dimension& inner = map.dimensions[0];
  return inner.stride == 1 ? inner.size.value - divide(position, inner.size).remainder : 1;
}

}  // namespace opsweep::cuda
