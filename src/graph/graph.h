#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "opsweep/dtype.h"
#include "opsweep/shape.h"
#include "support/text.h"

/// A reference as a graph of primitives, with fixed shapes. docs/reference/graphs.md gives the rule
/// by which a result is judged against one.
namespace opsweep::graph {

using NodeId = std::int32_t;
using Axes = std::vector<std::int64_t>;

inline constexpr std::size_t kMostNodes = 1'000'000;

enum class Primitive : std::uint8_t {
  input,     ///< `number` is its index
  constant,  ///< `number`, without axes
  iota,      ///< 0, 1, 2 and so on, along its one axis

  /// Along axis d it moves by `steps[d]` on axis `axes[d]` of the operand, or repeats if that is
  /// -1. Its first element is the operand's at `starts`.
  view,
  merge,   ///< axis d joins the next `axes[d]` axes of the operand
  concat,  ///< along `axes[0]`

  // Elementwise. The operands have the node's shape.
  negate,
  abs,
  maximum,
  select,  ///< condition, if true, if false
  less,
  less_equal,
  equal,
  cast,  ///< to a floating type, by a rounding that a kernel may leave out
  add,
  subtract,
  multiply,
  square,
  divide,
  exp,
  sigmoid,
  sqrt,
  rsqrt,
  function,  ///< `name`, from functions.h
  noise,     ///< the first operand, with the second added to its variance

  // Over `axes`, which keep a length of 1.
  sum,  ///< times `number`
  /// The sum of the products of two operands, which broadcast along the other axes. `name` is
  /// "matmul", "convolution" or "rnn".
  contraction,
  max,

  is_max,  ///< whether an element is the largest over `axes`

  // Along `axes[0]`.
  cumsum,
  cumprod,
  cummax,
  sort,  ///< the largest values, falling. A NaN counts as the largest, or least if `number` is -1.
  /// Their indices. `name` is "sorted", "stable", "unsorted" or "first". A second operand has
  /// indices that are taken wherever they are right too.
  argsort,
  gather,   ///< values, indices
  scatter,  ///< base, indices, updates. `name` is "set", "add" or "max".
};

constexpr bool is_leaf(Primitive primitive) { return primitive <= Primitive::iota; }
constexpr bool is_move(Primitive primitive) {
  return primitive >= Primitive::view && primitive <= Primitive::concat;
}
constexpr bool is_elementwise(Primitive primitive) {
  return primitive >= Primitive::negate && primitive <= Primitive::noise;
}
constexpr bool is_comparison(Primitive primitive) {
  return primitive >= Primitive::less && primitive <= Primitive::equal;
}
constexpr bool is_reduction(Primitive primitive) {
  return primitive >= Primitive::sum && primitive <= Primitive::max;
}

std::string_view to_string(Primitive primitive);
const NameTable<Primitive>& primitive_names();

struct Node {
  Primitive primitive = Primitive::constant;
  std::vector<NodeId> operands;
  Shape shape;
  /// The type in which the reference computes it.
  DType dtype = DType::f32;
  Axes axes;
  Strides steps;
  Shape starts;
  double number = 0;
  std::string name;
  /// Whether it is a step inside one operator of the reference, and so has the range of f32.
  bool is_fused = false;
};

/// Operands come before the nodes that use them.
struct Graph {
  std::vector<Node> nodes;
  std::vector<NodeId> outputs;

  [[nodiscard]] const Node& operator[](NodeId id) const { return nodes[id]; }
  [[nodiscard]] NodeId size() const { return static_cast<NodeId>(nodes.size()); }

  /// Throws InvalidError unless the node fits its operands, and Error past kMostNodes.
  NodeId add(Node node);
  /// Without the nodes that no output needs.
  [[nodiscard]] Graph pruned() const;
};

/// The node whose elements this one has, in the same row-major order.
NodeId before_reshapes(const Graph& graph, NodeId id);

/// A reduction's shape with the full extent of its axes. Any other node's own.
Shape iteration_shape(const Graph& graph, const Node& node);

/// The number of terms in each result of a reduction.
std::int64_t term_count(const Graph& graph, const Node& node);

std::string to_json(const Graph& graph);
/// Throws Error, which names the node.
Graph from_json(std::string_view text);

}  // namespace opsweep::graph
