#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "opsweep/shape.h"

namespace opsweep {

inline constexpr std::size_t kMaxMeshAxes = 2;
inline constexpr std::int64_t kMaxMeshRanks = 256;

/// The axis along which ranks communicate. Without one, the whole mesh is one group.
using ClusterAxis = std::optional<std::size_t>;

/// Devices in a line or a grid. Their ranks count in row-major order.
class Mesh {
 public:
  /// Throws InvalidError, with the reason, past kMaxMeshAxes or kMaxMeshRanks.
  explicit Mesh(Shape shape);

  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] std::int64_t size() const { return size_; }

  [[nodiscard]] Shape coordinates(std::int64_t rank) const { return unravel(rank, shape_); }
  [[nodiscard]] std::int64_t rank_at(const Shape& coordinates) const;

  /// The ranks that differ from `rank` along the axis alone, itself included, in rising order.
  [[nodiscard]] std::vector<std::int64_t> group(std::int64_t rank, ClusterAxis axis) const;
  [[nodiscard]] std::int64_t group_size(ClusterAxis axis) const;
  /// Where `rank` stands in its group.
  [[nodiscard]] std::int64_t position(std::int64_t rank, ClusterAxis axis) const;

 private:
  [[nodiscard]] std::int64_t step_along(ClusterAxis axis) const;

  Shape shape_;
  std::int64_t size_ = 1;
};

}  // namespace opsweep
