#include <algorithm>
#include <numeric>

#include "graph/nodes.h"

namespace opsweep::graph {
namespace {

Block view_of(const Node& node, const Box& work, const Block& source) {
  Box first{source.box.rank};
  std::ranges::copy(node.starts, first.start.begin());
  Index strides{};
  for (std::size_t d = 0; d < work.rank; ++d) {
    if (node.axes[d] < 0) continue;
    first.start[node.axes[d]] += node.steps[d] * work.start[d];
    strides[d] = node.steps[d] * source.strides[node.axes[d]];
  }
  Block view = source.within(first);
  view.box = work;
  view.strides = strides;
  return view;
}

// Nothing unless the axes of each group lie one within the other.
std::optional<Block> merged(const Step& step, const Block& source) {
  const Shape& shape = step.graph[step.node.operands[0]].shape;
  Block block = source;
  block.box = {step.work.rank};
  for (std::size_t d = 0, next = 0; d < step.work.rank; next += step.node.axes[d++]) {
    std::int64_t inner = 1;
    std::int64_t size = 1;
    for (std::size_t axis = next + step.node.axes[d]; axis-- > next; inner *= shape[axis]) {
      block.box.start[d] += source.box.start[axis] * inner;
      if (source.box.size[axis] == 1) continue;
      if (size == 1) block.strides[d] = source.strides[axis];
      if (source.strides[axis] != block.strides[d] * size) return std::nullopt;
      size *= source.box.size[axis];
    }
    block.box.size[d] = size;
  }
  return block.within(step.work);
}

Block merge_of(const Step& step) {
  const Block& source = step.operands[0];
  if (const std::optional<Block> in_place = merged(step, source)) return *in_place;
  const Order order(source.box.rank);
  const Planes copy = step.result(source.box.count());
  copy_planes(source, copy.planes, copy.data, order.strides(source.box), copy.plane_stride);
  return merged(step, copy.as_block(source.box, order)).value();
}

Block concat_of(const Step& step) {
  const Planes result = step.result(step.work.count());
  const Block block = result.as_block(step.work, Order(step.work.rank));
  const std::int64_t axis = step.node.axes[0];
  double* next = result.data;
  for (const Block& part : step.operands) {
    copy_planes(part, result.planes, next, block.strides, result.plane_stride);
    next += part.box.size[axis] * block.strides[axis];
  }
  return block;
}

}  // namespace

Block evaluate_leaf(const Step& step) {
  const Planes result = step.result(step.work.count());
  if (step.node.primitive == Primitive::iota) {
    std::iota(result[0], result[0] + result.count, static_cast<double>(step.work.start[0]));
  } else {
    for (int plane = 0; plane < result.planes; ++plane) {
      *result[plane] = plane == kVariancePlane ? 0 : step.node.number;
    }
    constexpr double kNone = 0;
    step.add_errors(result, {&kNone, &kNone});
  }
  return result.as_block(step.work, Order(step.work.rank));
}

Block evaluate_move(const Step& step) {
  if (step.node.primitive == Primitive::view)
    return view_of(step.node, step.work, step.operands[0]);
  return step.node.primitive == Primitive::merge ? merge_of(step) : concat_of(step);
}

}  // namespace opsweep::graph
