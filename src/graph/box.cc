#include "graph/box.h"

#include <algorithm>

namespace opsweep::graph {
namespace {

Box viewed_box(const Node& view, const Box& work) {
  Box box{view.starts.size()};
  std::ranges::copy(view.starts, box.start.begin());
  std::fill_n(box.size.begin(), box.rank, 1);
  for (std::size_t d = 0; d < work.rank; ++d) {
    if (view.axes[d] < 0) continue;
    const std::int64_t span = view.steps[d] * (work.size[d] - 1);
    box.start[view.axes[d]] += view.steps[d] * work.start[d] + std::min<std::int64_t>(span, 0);
    box.size[view.axes[d]] += std::abs(span);
  }
  return box;
}

// A range of a joined axis is one index of its outer axes, a range of the next, and all of the
// rest.
Box unmerged_box(const Node& merge, const Shape& source, const Box& work) {
  Box box = Box::whole(source);
  for (std::size_t d = 0, next = 0; d < work.rank; next += merge.axes[d++]) {
    std::int64_t first = work.start[d];
    std::int64_t last = first + work.size[d] - 1;
    std::int64_t inner = merge.shape[d];
    for (std::size_t axis = next; axis < next + merge.axes[d]; ++axis) {
      inner /= source[axis];
      box.start[axis] = first / inner;
      box.size[axis] = last / inner - first / inner + 1;
      if (box.size[axis] > 1) break;
      first %= inner;
      last %= inner;
    }
  }
  return box;
}

}  // namespace

Box Box::whole(const Shape& shape) {
  Box box{shape.size()};
  std::ranges::copy(shape, box.size.begin());
  return box;
}

std::int64_t Box::count() const {
  std::int64_t product = 1;
  for (std::size_t d = 0; d < rank; ++d) product *= size[d];
  return product;
}

Box Box::joined(const Box& other) const {
  Box box{rank};
  for (std::size_t d = 0; d < rank; ++d) {
    box.start[d] = std::min(start[d], other.start[d]);
    box.size[d] = std::max(start[d] + size[d], other.start[d] + other.size[d]) - box.start[d];
  }
  return box;
}

Box Box::collapsed(const Axes& axes) const {
  Box box = *this;
  for (const std::int64_t axis : axes) {
    box.start[axis] = 0;
    box.size[axis] = 1;
  }
  return box;
}

bool Box::contains(const Shape& index) const {
  for (std::size_t d = 0; d < rank; ++d) {
    if (index[d] < start[d] || index[d] >= start[d] + size[d]) return false;
  }
  return true;
}

Box Box::element(std::int64_t i) const {
  Box one{rank};
  for (std::size_t d = rank; d-- > 0; i /= size[d]) {
    one.start[d] = start[d] + i % size[d];
    one.size[d] = 1;
  }
  return one;
}

std::int64_t Box::position_of(std::int64_t i, const Shape& shape) const {
  std::int64_t position = 0;
  std::int64_t stride = 1;
  for (std::size_t d = rank; d-- > 0; stride *= shape[d]) {
    position += (start[d] + i % size[d]) * stride;
    i /= size[d];
  }
  return position;
}

Box work_box(const Graph& graph, const Node& node, Box needed) {
  if (node.primitive < Primitive::sum || node.primitive == Primitive::gather) return needed;
  const Shape& full = is_reduction(node.primitive) ? graph[node.operands[0]].shape : node.shape;
  for (const std::int64_t axis : node.axes) {
    needed.start[axis] = 0;
    needed.size[axis] = full[axis];
  }
  return needed;
}

Box operand_box(const Graph& graph, const Node& node, const Box& work, std::size_t operand) {
  using enum Primitive;
  const Shape& shape = graph[node.operands[operand]].shape;
  Box box = work;
  switch (node.primitive) {
    case view: return viewed_box(node, work);
    case merge: return unmerged_box(node, shape, work);
    case concat: {
      const std::int64_t axis = node.axes[0];
      std::int64_t first = work.start[axis];
      for (std::size_t i = 0; i < operand; ++i) first -= graph[node.operands[i]].shape[axis];
      box.start[axis] = std::clamp<std::int64_t>(first, 0, shape[axis]);
      box.size[axis] =
          std::clamp<std::int64_t>(first + work.size[axis], 0, shape[axis]) - box.start[axis];
      return box;
    }
    case contraction:
      for (std::size_t d = 0; d < box.rank; ++d) {
        if (shape[d] != 1) continue;
        box.start[d] = 0;
        box.size[d] = 1;
      }
      return box;
    case gather:
      if (operand > 0) return box;
      [[fallthrough]];
    case sort:
    case argsort:
    case scatter:
      box.start[node.axes[0]] = 0;
      box.size[node.axes[0]] = shape[node.axes[0]];
      return box;
    default: return box;
  }
}

}  // namespace opsweep::graph
