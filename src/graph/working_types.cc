#include "graph/working_types.h"

#include <algorithm>

namespace opsweep::graph {
namespace {

using MaybeType = std::optional<DType>;

int precision_of(DType dtype) { return float_format(dtype).precision; }

MaybeType narrower(MaybeType a, MaybeType b) {
  return !a || (b && precision_of(*b) < precision_of(*a)) ? b : a;
}

MaybeType wider(MaybeType a, MaybeType b) {
  return !a || (b && precision_of(*b) > precision_of(*a)) ? b : a;
}

MaybeType if_floating(DType dtype) { return is_floating(dtype) ? MaybeType(dtype) : std::nullopt; }

// Whether rounding an operand comes to the same as rounding the result.
bool passes_on(const Node& node, std::size_t operand) {
  using enum Primitive;
  switch (node.primitive) {
    case negate:
    case abs:
    case maximum:
    case max:
    case sort:
    case cast: return true;
    case noise:
    case gather: return operand == 0;
    case select: return operand > 0;
    default: return is_move(node.primitive);
  }
}

}  // namespace

std::vector<WorkingTypes> working_types(const Graph& graph, const std::vector<DType>& results) {
  std::vector<MaybeType> narrowest_input(graph.size());
  // A scalar, such as a scale in f32, says nothing about the type of a kernel's products.
  std::vector<MaybeType> widest_input(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.primitive == Primitive::input) {
      narrowest_input[id] = if_floating(node.dtype);
      if (element_count(node.shape) > 1) widest_input[id] = narrowest_input[id];
    }
    for (const NodeId operand : node.operands) {
      narrowest_input[id] = narrower(narrowest_input[id], narrowest_input[operand]);
      widest_input[id] = wider(widest_input[id], widest_input[operand]);
    }
  }

  std::vector<WorkingTypes> types(graph.size());
  std::vector<MaybeType> narrowest_result(graph.size());
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    MaybeType& result = narrowest_result[graph.outputs[i]];
    // An index says nothing about precision, so the inputs decide.
    result = narrower(result, if_floating(results[i]).value_or(DType::bf16));
  }
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph[id];
    WorkingTypes& own = types[id];
    own.has_floating_input = narrowest_input[id].has_value();
    own.standard = node.dtype;
    if (is_floating(node.dtype) && own.has_floating_input) {
      own.standard = *narrower(node.dtype, wider(narrowest_input[id], narrowest_result[id]));
      own.operand = *narrower(own.standard, widest_input[id]);
    }
    // A rounding that the result's own type does not repeat is a step of the computation.
    if (is_floating(node.dtype) && narrowest_result[id] && !is_move(node.primitive) &&
        precision_of(node.dtype) < precision_of(*narrowest_result[id])) {
      own.is_final = false;
    }
    for (std::size_t i = 0; i < node.operands.size(); ++i) {
      const NodeId operand = node.operands[i];
      narrowest_result[operand] = narrower(narrowest_result[operand], narrowest_result[id]);
      if (!own.is_final || !passes_on(node, i)) types[operand].is_final = false;
    }
  }
  return types;
}

}  // namespace opsweep::graph
