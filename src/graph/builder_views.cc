// The builder's leaves, and the nodes that only move elements.

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "graph/builder.h"
#include "tensor/broadcast.h"

namespace opsweep::graph {
namespace {

Axes all_axes(std::size_t rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace

NodeId Builder::add(Node node) {
  node.is_fused =
      (node.is_fused || is_fused_) && !is_leaf(node.primitive) && !is_move(node.primitive);
  std::string key = fmt::format("{} {};{};{};{};{};{};{};{};{}", static_cast<int>(node.primitive),
                                fmt::join(node.operands, ","), fmt::join(node.shape, ","),
                                static_cast<int>(node.dtype), fmt::join(node.axes, ","),
                                fmt::join(node.steps, ","), fmt::join(node.starts, ","),
                                node.number, node.name, node.is_fused);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  const NodeId id = graph_.add(std::move(node));
  known_.emplace(std::move(key), id);
  return id;
}

Graph Builder::finish(std::vector<NodeId> outputs) const {
  return Graph{graph_.nodes, std::move(outputs)}.pruned();
}

std::int64_t Builder::extent(NodeId x, std::int64_t axis) const {
  const Shape& own = (*this)[x].shape;
  if (axis >= 0 && axis < std::ssize(own)) return own[axis];
  throw InvalidError(fmt::format("shape {} has no axis {}", format_dims(own), axis));
}

NodeId Builder::input(std::int64_t index, const Shape& shape, DType dtype) {
  return add({Primitive::input, {}, shape, dtype, {}, {}, {}, static_cast<double>(index)});
}

NodeId Builder::constant(double value, DType dtype) {
  return add({.primitive = Primitive::constant, .dtype = dtype, .number = value});
}

NodeId Builder::iota(std::int64_t count) { return add({Primitive::iota, {}, {count}, DType::i64}); }

NodeId Builder::view(NodeId x, const Shape& shape, Axes axes, Strides steps, Shape starts) {
  // Checked as it is given, since a view of a view may stay inside the first one's operand.
  const NodeId plain = add({Primitive::view, {x}, shape, dtype(x), axes, steps, starts});
  if (element_count(shape) == 0) return plain;
  if (const Node inner = (*this)[x]; inner.primitive == Primitive::view) {
    Shape inner_starts = inner.starts;
    for (std::size_t d = 0; d < starts.size(); ++d) {
      if (inner.axes[d] >= 0) inner_starts[inner.axes[d]] += starts[d] * inner.steps[d];
    }
    for (std::size_t d = 0; d < axes.size(); ++d) {
      if (axes[d] < 0) continue;
      steps[d] *= inner.steps[axes[d]];
      axes[d] = inner.axes[axes[d]];
    }
    x = inner.operands[0];
    starts = std::move(inner_starts);
  }
  for (std::size_t d = 0; d < axes.size(); ++d) {
    if (shape[d] == 1) axes[d] = -1;
    if (axes[d] < 0) steps[d] = 0;
  }
  const NodeId made = add({Primitive::view, {x}, shape, dtype(x), axes, steps, starts});
  const bool is_same = shape == (*this)[x].shape && before_reshapes(graph_, made) != made;
  return is_same ? x : made;
}

NodeId Builder::permute(NodeId x, const Axes& order) {
  const std::size_t rank = shape(x).size();
  if (!std::ranges::is_permutation(order, all_axes(rank))) {
    throw InvalidError(fmt::format("{} is no order of {} axes", fmt::join(order, ","), rank));
  }
  Shape permuted;
  for (const std::int64_t axis : order) permuted.push_back(extent(x, axis));
  return view(x, permuted, order, Strides(rank, 1), Shape(rank));
}

NodeId Builder::broadcast(NodeId x, const Shape& shape) {
  const Shape own = (*this)[x].shape;
  if (own == shape) return x;
  if (broadcast_shape(own, shape) != shape) {
    throw InvalidError(
        fmt::format("{} does not broadcast to {}", format_dims(own), format_dims(shape)));
  }
  Axes axes(shape.size(), -1);
  for (std::size_t d = 0; d < own.size(); ++d) {
    if (own[d] != 1) axes[d + shape.size() - own.size()] = static_cast<std::int64_t>(d);
  }
  return view(x, shape, axes, Strides(shape.size(), 1), Shape(own.size()));
}

// Joins the axes that must be joined, and then splits them by a view.
NodeId Builder::reshape(NodeId x, const Shape& shape) {
  if (element_count(shape) != element_count((*this)[x].shape)) {
    throw InvalidError(
        fmt::format("cannot reshape {} to {}", format_dims((*this)[x].shape), format_dims(shape)));
  }
  if (element_count(shape) == 0) return broadcast(constant(0, dtype(x)), shape);
  x = before_reshapes(graph_, x);
  const Shape own = (*this)[x].shape;
  if (own == shape) return x;

  const Shape source = without_ones(own);
  Axes kept;
  for (std::int64_t d = 0; d < std::ssize(own); ++d) {
    if (own[d] != 1) kept.push_back(d);
  }
  x = view(x, source, kept, Strides(kept.size(), 1), Shape(own.size()));

  Shape joined;
  Axes counts;
  Axes axes(shape.size(), -1);
  Strides steps(shape.size());
  for (std::size_t from = 0, to = 0; from < source.size();) {
    const std::size_t first_from = from;
    const std::size_t first_to = to;
    std::int64_t size = source[from++];
    for (std::int64_t taken = 1; taken != size;) {
      taken < size ? taken *= shape[to++] : size *= source[from++];
    }
    std::int64_t step = size;
    for (std::size_t d = first_to; d < to; ++d) {
      axes[d] = std::ssize(joined);
      steps[d] = step /= shape[d];
    }
    joined.push_back(size);
    counts.push_back(static_cast<std::int64_t>(from - first_from));
  }
  if (joined != source) x = add({Primitive::merge, {x}, joined, dtype(x), counts});
  return view(x, shape, axes, steps, Shape(joined.size()));
}

NodeId Builder::slice(NodeId x, std::int64_t axis, std::int64_t start, std::int64_t count,
                      std::int64_t step) {
  static_cast<void>(extent(x, axis));
  Shape sliced = shape(x);
  Strides steps(sliced.size(), 1);
  Shape starts(sliced.size());
  sliced[axis] = count;
  steps[axis] = step;
  starts[axis] = start;
  return view(x, sliced, all_axes(sliced.size()), steps, starts);
}

NodeId Builder::windows(NodeId x, std::int64_t axis, std::int64_t size, std::int64_t step,
                        std::int64_t dilation) {
  const std::int64_t room = extent(x, axis) - (size - 1) * dilation - 1;
  if (room < 0 || size < 1 || step < 1 || dilation < 1) {
    throw InvalidError(
        fmt::format("a window of {}, with step {} and dilation {}, does not fit in {}", size, step,
                    dilation, extent(x, axis)));
  }
  Shape windowed = shape(x);
  const Shape starts(windowed.size());
  Axes axes = all_axes(windowed.size());
  Strides steps(windowed.size(), 1);
  windowed[axis] = room / step + 1;
  steps[axis] = step;
  windowed.push_back(size);
  axes.push_back(axis);
  steps.push_back(dilation);
  return view(x, windowed, axes, steps, starts);
}

NodeId Builder::fold(NodeId x, std::int64_t axis, std::int64_t extent, std::int64_t step,
                     std::int64_t dilation) {
  const std::int64_t count = this->extent(x, axis);
  Shape folded = shape(x);
  const std::int64_t size = folded.back();
  Axes order = all_axes(folded.size() - 1);
  order.insert(order.begin() + axis + 1, std::ssize(folded) - 1);
  folded.pop_back();
  folded.at(axis) = count * size;
  const NodeId updates = reshape(permute(x, order), folded);

  Shape along(folded.size(), 1);
  along[axis] = count * size;
  const NodeId places = slice(windows(iota(extent), 0, size, step, dilation), 0, 0, count);
  folded[axis] = extent;
  return scatter(broadcast(constant(0, dtype(x)), folded), reshape(places, along), updates, axis,
                 "add");
}

NodeId Builder::concat(const std::vector<NodeId>& parts, std::int64_t axis) {
  if (parts.empty()) throw InvalidError("there is nothing to concatenate");
  std::int64_t total = 0;
  std::vector<NodeId> kept;
  for (const NodeId part : parts) {
    total += extent(part, axis);
    if (extent(part, axis) > 0) kept.push_back(part);
  }
  if (kept.size() < 2) return kept.empty() ? parts[0] : kept[0];
  Shape joined = shape(kept[0]);
  joined[axis] = total;
  return add({Primitive::concat, kept, joined, dtype(kept[0]), {axis}});
}

NodeId Builder::pad(NodeId x, std::int64_t axis, std::int64_t before, std::int64_t after,
                    double value) {
  const std::int64_t own = extent(x, axis);
  const std::int64_t total = before + own + after;
  const std::int64_t first = std::clamp<std::int64_t>(-before, 0, own);
  const std::int64_t count =
      std::max<std::int64_t>(own + std::min<std::int64_t>(after, 0) - first, 0);
  const std::int64_t leading = std::max<std::int64_t>(std::min(before, total), 0);
  const auto filling = [&](std::int64_t length) {
    Shape part = shape(x);
    part[axis] = length;
    return broadcast(constant(value, dtype(x)), part);
  };
  return concat({filling(leading), slice(x, axis, first, count), filling(total - leading - count)},
                axis);
}

NodeId Builder::gather(NodeId x, NodeId indices, std::int64_t axis) {
  static_cast<void>(extent(indices, axis));
  const std::int64_t own = extent(x, axis);
  Shape source = shape(x);
  source[axis] = 1;
  const Shape gathered = broadcast_shape(source, shape(indices)).value_or(shape(indices));
  source = gathered;
  source[axis] = own;
  return add({Primitive::gather,
              {broadcast(x, source), broadcast(indices, gathered)},
              gathered,
              dtype(x),
              {axis}});
}

NodeId Builder::scatter(NodeId base, NodeId indices, NodeId updates, std::int64_t axis,
                        std::string_view mode) {
  if (mode == "min") return negate(scatter(negate(base), indices, negate(updates), axis, "max"));
  static_cast<void>(extent(base, axis));
  Shape given = shape(base);
  const Shape both = broadcast_shape(shape(indices), shape(updates)).value_or(shape(indices));
  const std::int64_t own_axis = axis + std::ssize(both) - std::ssize(given);
  given[axis] = own_axis < 0 ? 1 : both.at(own_axis);
  return add({.primitive = Primitive::scatter,
              .operands = {base, broadcast(indices, given), broadcast(updates, given)},
              .shape = shape(base),
              .dtype = is_integral(dtype(base)) ? dtype(updates) : dtype(base),
              .axes = {axis},
              .name = std::string(mode)});
}

}  // namespace opsweep::graph
