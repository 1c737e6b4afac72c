#include "kernels/cuda/index_map.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "opsweep/error.h"

namespace opsweep::cuda {

Divisor::Divisor(std::int64_t divisor) : value(std::max<std::int64_t>(divisor, 1)) {
  const auto d = static_cast<std::uint64_t>(value);
  const __uint128_t excess = (std::uint64_t{1} << std::bit_width(d - 1)) - d;
  magic = static_cast<std::uint64_t>((excess << 64) / d) + 1;
}

IndexMap::IndexMap(const Shape& shape, const Strides& strides) : rank(0) {
  for (std::size_t d = std::ranges::count(shape, 0) > 0 ? 0 : shape.size(); d-- > 0;) {
    if (shape[d] == 1) continue;
    Dimension& inner = dimensions[std::max(rank - 1, 0)];
    if (rank > 0 && strides[d] == inner.size.value * inner.stride) {
      inner.size = Divisor(inner.size.value * shape[d]);
    } else if (rank < kMostDimensions) {
      dimensions[rank++] = {Divisor(shape[d]), strides[d]};
    } else {
      throw Error(fmt::format(
          "the CUDA kernels take {} dimensions that strides keep apart, and {} has more",
          kMostDimensions, format_dims(shape)));
    }
  }
  rank = std::max(rank, 1);
}

}  // namespace opsweep::cuda
