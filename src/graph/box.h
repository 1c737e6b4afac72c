#pragma once

#include <array>
#include <cstdint>

#include "graph/graph.h"

namespace opsweep::graph {

using Index = std::array<std::int64_t, kMaxRank>;

/// A rectangular part of a tensor.
struct Box {
  std::size_t rank = 0;
  Index start{};
  Index size{};

  static Box whole(const Shape& shape);
  [[nodiscard]] std::int64_t count() const;
  /// The least box that holds both.
  [[nodiscard]] Box joined(const Box& other) const;
  /// With the first index alone on these axes.
  [[nodiscard]] Box collapsed(const Axes& axes) const;
  [[nodiscard]] bool contains(const Shape& index) const;
  /// The box's i-th element alone.
  [[nodiscard]] Box element(std::int64_t i) const;
  /// The row-major position, in a tensor of this shape, of the box's i-th element.
  [[nodiscard]] std::int64_t position_of(std::int64_t i, const Shape& shape) const;
  bool operator==(const Box&) const = default;
};

/// The part of its iteration shape that a node must go through, to give this part of its result.
Box work_box(const Graph& graph, const Node& node, Box needed);

/// The part of an operand that a node reads for that work. It may be empty.
Box operand_box(const Graph& graph, const Node& node, const Box& work, std::size_t operand);

}  // namespace opsweep::graph
