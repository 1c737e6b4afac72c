#include "graph/graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "graph/functions.h"

namespace opsweep::graph {
namespace {

void require(bool holds, const char* rule) {
  if (!holds) throw InvalidError(rule);
}

bool has_operand_count(const Node& node) {
  using enum Primitive;
  const std::size_t count = node.operands.size();
  switch (node.primitive) {
    case input:
    case constant:
    case iota: return count == 0;
    case concat: return count > 0;
    case function: return count == find_function(node.name).operands;
    case argsort: return count == 1 || count == 2;
    case select:
    case scatter: return count == 3;
    case maximum:
    case less:
    case less_equal:
    case equal:
    case add:
    case subtract:
    case multiply:
    case divide:
    case noise:
    case contraction:
    case gather: return count == 2;
    default: return count == 1;
  }
}

bool agree_except(Shape a, const Shape& b, std::int64_t axis) {
  if (a.size() != b.size()) return false;
  a[axis] = b[axis];
  return a == b;
}

void check_view(const Node& node, const Shape& source) {
  require(
      node.axes.size() == node.shape.size() && node.steps.size() == node.shape.size() &&
          node.starts.size() == source.size(),
      "it needs an axis and a step for each of its axes, and a start for each of the operand's");
  if (element_count(node.shape) == 0) return;
  std::vector<double> low(node.starts.begin(), node.starts.end());
  std::vector<double> high = low;
  for (std::size_t d = 0; d < node.shape.size(); ++d) {
    require(node.axes[d] >= -1 && node.axes[d] < std::ssize(source),
            "the operand has no such axis");
    if (node.axes[d] < 0) continue;
    const double span = static_cast<double>(node.steps[d]) * static_cast<double>(node.shape[d] - 1);
    (span < 0 ? low : high)[node.axes[d]] += span;
  }
  for (std::size_t d = 0; d < source.size(); ++d) {
    require(low[d] >= 0 && high[d] < static_cast<double>(source[d]), "it reaches past its operand");
  }
}

void check_merge(const Node& node, const Shape& source) {
  require(node.axes.size() == node.shape.size(), "it needs a count for each axis");
  auto next = source.begin();
  for (std::size_t d = 0; d < node.shape.size(); ++d) {
    require(node.axes[d] > 0 && node.axes[d] <= source.end() - next,
            "the operand has too few axes");
    require(element_count({next, next + node.axes[d]}) == node.shape[d], "the sizes differ");
    next += node.axes[d];
  }
  require(next == source.end(), "the operand has too many axes");
}

void check_reduction(const Node& node, const std::vector<Shape>& operands) {
  for (const Shape& operand : operands) {
    require(operand.size() == node.shape.size(), "the ranks differ");
  }
  for (std::size_t d = 0; d < node.shape.size(); ++d) {
    const std::int64_t a = operands.front()[d];
    const std::int64_t b = operands.back()[d];
    const bool is_reduced = std::ranges::count(node.axes, d) > 0;
    require(a == b || (!is_reduced && (a == 1 || b == 1)), "the sizes differ");
    require(node.shape[d] == (is_reduced ? 1 : a == 1 ? b : a), "its shape is not the result's");
    require(!is_reduced || a > 0 || node.primitive != Primitive::max, "the axis is empty");
  }
}

void check_along_axis(const Node& node, const std::vector<Shape>& operands) {
  using enum Primitive;
  require(node.axes.size() == 1, "it needs one axis");
  const std::int64_t axis = node.axes[0];
  std::int64_t total = 0;
  for (const Shape& operand : operands) {
    require(agree_except(node.shape, operand, axis), "the other axes differ");
    total += operand[axis];
  }
  const std::int64_t extent = node.shape[axis];
  const std::int64_t first = operands.front()[axis];
  const std::int64_t last = operands.back()[axis];
  switch (node.primitive) {
    case concat: return require(extent == total, "its shape is not the result's");
    case sort:
    case argsort:
      return require(extent <= first && (operands.size() == 1 || last == extent),
                     "there are too few elements");
    case gather: return require(extent == last, "its shape is not that of the indices");
    case scatter:
      require(node.name == "set" || node.name == "add" || node.name == "max", "unknown mode");
      return require(extent == first && operands[1] == operands[2], "the sizes differ");
    default: return require(extent == first, "its shape is not the operand's");
  }
}

void check_node(const Node& node, const std::vector<Shape>& operands) {
  using enum Primitive;
  element_count(node.shape);
  require(has_operand_count(node), "it has the wrong number of operands");
  require(!is_complex(node.dtype), "complex numbers are not supported");
  if (node.primitive == view) return check_view(node, operands[0]);
  if (node.primitive == merge) return check_merge(node, operands[0]);
  for (const std::int64_t axis : node.axes) {
    require(axis >= 0 && axis < std::ssize(node.shape), "there is no such axis");
    require(std::ranges::count(node.axes, axis) == 1, "an axis is named twice");
  }
  if (node.primitive == input) {
    require(node.number >= 0 && node.number < kMostNodes && node.number == std::trunc(node.number),
            "its index is no whole number");
  } else if (is_leaf(node.primitive)) {
    require(node.shape.size() == (node.primitive == iota ? 1 : 0), "it has the wrong rank");
  } else if (is_reduction(node.primitive)) {
    check_reduction(node, operands);
  } else if (is_elementwise(node.primitive) || node.primitive == is_max) {
    require(std::ranges::count(operands, node.shape) == std::ssize(operands), "the shapes differ");
  } else {
    check_along_axis(node, operands);
  }
}

bool keeps_order(const Node& view, const Shape& source) {
  if (element_count(view.shape) != element_count(source)) return false;
  const Strides own = contiguous_strides(view.shape);
  const Strides strides = contiguous_strides(source);
  for (std::size_t d = 0; d < own.size(); ++d) {
    if (view.shape[d] == 1) continue;
    if (view.axes[d] < 0 || view.steps[d] * strides[view.axes[d]] != own[d]) return false;
  }
  return true;
}

}  // namespace

const NameTable<Primitive>& primitive_names() {
  using enum Primitive;
  // clang-format off
  static const NameTable<Primitive> names("primitive", {
      {"input", input}, {"constant", constant}, {"iota", iota}, {"view", view}, {"merge", merge},
      {"concat", concat}, {"negate", negate}, {"abs", abs}, {"maximum", maximum},
      {"select", select}, {"less", less}, {"less_equal", less_equal}, {"equal", equal},
      {"cast", cast}, {"add", add}, {"subtract", subtract}, {"multiply", multiply},
      {"square", square}, {"divide", divide}, {"exp", exp}, {"sigmoid", sigmoid}, {"sqrt", sqrt},
      {"rsqrt", rsqrt}, {"function", function}, {"noise", noise}, {"sum", sum},
      {"contraction", contraction}, {"max", max}, {"is_max", is_max}, {"cumsum", cumsum},
      {"cumprod", cumprod}, {"cummax", cummax}, {"sort", sort}, {"argsort", argsort},
      {"gather", gather}, {"scatter", scatter}});
  // clang-format on
  return names;
}

std::string_view to_string(Primitive primitive) { return primitive_names().name(primitive); }

NodeId Graph::add(Node node) {
  if (nodes.size() == kMostNodes) {
    throw Error(fmt::format("a graph may have up to {} nodes", kMostNodes));
  }
  std::vector<Shape> operands;
  try {
    for (const NodeId operand : node.operands) {
      require(operand >= 0 && operand < size(), "an operand does not come before it");
      operands.push_back(nodes[operand].shape);
    }
    check_node(node, operands);
  } catch (const InvalidError& error) {
    std::vector<std::string> shapes;
    std::ranges::transform(operands, std::back_inserter(shapes), format_dims);
    throw InvalidError(fmt::format("{}({}): {}", to_string(node.primitive), fmt::join(shapes, ", "),
                                   error.what()));
  }
  nodes.push_back(std::move(node));
  return size() - 1;
}

Graph Graph::pruned() const {
  std::vector<bool> is_needed(nodes.size());
  for (const NodeId output : outputs) is_needed.at(output) = true;
  for (NodeId id = size() - 1; id >= 0; --id) {
    if (!is_needed[id]) continue;
    for (const NodeId operand : nodes[id].operands) is_needed[operand] = true;
  }
  Graph kept;
  std::vector<NodeId> new_ids(nodes.size());
  for (NodeId id = 0; id < size(); ++id) {
    if (!is_needed[id]) continue;
    new_ids[id] = kept.size();
    for (NodeId& operand : kept.nodes.emplace_back(nodes[id]).operands) operand = new_ids[operand];
  }
  for (const NodeId output : outputs) kept.outputs.push_back(new_ids[output]);
  return kept;
}

NodeId before_reshapes(const Graph& graph, NodeId id) {
  while (graph[id].primitive == Primitive::merge ||
         (graph[id].primitive == Primitive::view &&
          keeps_order(graph[id], graph[graph[id].operands[0]].shape))) {
    id = graph[id].operands[0];
  }
  return id;
}

Shape iteration_shape(const Graph& graph, const Node& node) {
  Shape shape = node.shape;
  if (!is_reduction(node.primitive)) return shape;
  for (const std::int64_t axis : node.axes) shape[axis] = graph[node.operands[0]].shape[axis];
  return shape;
}

std::int64_t term_count(const Graph& graph, const Node& node) {
  std::int64_t count = 1;
  for (const std::int64_t axis : node.axes) count *= graph[node.operands[0]].shape[axis];
  return count;
}

}  // namespace opsweep::graph
