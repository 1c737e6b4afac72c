#pragma once

#include <array>
#include <cstdint>

#include "opsweep/shape.h"

/// Index arithmetic that the host prepares for the device. index_map.cuh applies it.
namespace opsweep::cuda {

/// Divides numbers from 0 to 2^63 by one multiplication (Granlund and Montgomery, 1994). A GPU has
/// no instruction that divides integers.
struct Divisor {
  Divisor() = default;
  /// A divisor of zero is treated as one.
  explicit Divisor(std::int64_t divisor);

  std::int64_t value = 1;
  std::uint64_t magic = 1;

  bool operator==(const Divisor&) const = default;
};

/// Maps a row-major position in a shape to an offset: the sum of its indices times the strides.
struct IndexMap {
  static constexpr int kMostDimensions = 16;

  IndexMap() = default;
  /// Neighbouring dimensions are merged where the strides allow. Throws Error if too many remain.
  IndexMap(const Shape& shape, const Strides& strides);

  struct Dimension {
    Divisor size;
    std::int64_t stride = 1;

    bool operator==(const Dimension&) const = default;
  };
  int rank = 1;
  /// Innermost first.
  std::array<Dimension, kMostDimensions> dimensions;

  bool operator==(const IndexMap&) const = default;
};

}  // namespace opsweep::cuda
