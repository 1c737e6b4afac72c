#include "opsweep/mesh.h"

#include <fmt/format.h>

#include <utility>

#include "opsweep/error.h"

namespace opsweep {

Mesh::Mesh(Shape shape) : shape_(std::move(shape)) {
  if (shape_.empty() || shape_.size() > kMaxMeshAxes) {
    throw InvalidError(
        fmt::format("a mesh has one or two axes, such as 8 or 2x4, not {}", format_dims(shape_)));
  }
  for (const std::int64_t length : shape_) {
    if (length < 1 || length > kMaxMeshRanks / size_) {
      throw InvalidError(
          fmt::format("a mesh has 1 to {} ranks, not {}", kMaxMeshRanks, format_dims(shape_)));
    }
    size_ *= length;
  }
}

std::int64_t Mesh::rank_at(const Shape& coordinates) const {
  std::int64_t rank = 0;
  for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
    rank = rank * shape_[axis] + coordinates.at(axis);
  }
  return rank;
}

std::vector<std::int64_t> Mesh::group(std::int64_t rank, ClusterAxis axis) const {
  const std::int64_t step = step_along(axis);
  const std::int64_t first = rank - position(rank, axis) * step;
  std::vector<std::int64_t> ranks(group_size(axis));
  for (std::int64_t i = 0; i < std::ssize(ranks); ++i) ranks[i] = first + i * step;
  return ranks;
}

std::int64_t Mesh::group_size(ClusterAxis axis) const { return axis ? shape_.at(*axis) : size_; }

std::int64_t Mesh::position(std::int64_t rank, ClusterAxis axis) const {
  return rank / step_along(axis) % group_size(axis);
}

std::int64_t Mesh::step_along(ClusterAxis axis) const {
  return axis && *axis + 1 < shape_.size() ? shape_.back() : 1;
}

}  // namespace opsweep
