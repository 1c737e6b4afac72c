#pragma once

#include <memory>
#include <vector>

#include "graph/graph.h"
#include "ops/operator.h"

namespace opsweep::graph {

/// A graph whose inputs are those of a call, and then these constants. Its outputs are the call's.
struct Reference {
  std::shared_ptr<const Graph> graph;
  std::vector<Tensor> constants;
};

/// A reference with its tensors, in the form that the evaluator takes.
struct BoundReference {
  /// With the wanted outputs alone, and the types of the call's inputs.
  Graph graph;
  /// The call's inputs, the constants, and the wanted results.
  std::vector<Tensor> tensors;
  std::size_t first_result = 0;
  /// The call's output for each of the graph's.
  std::vector<std::size_t> outputs;

  /// Without results, all outputs are wanted. Throws InvalidError if a shape does not fit.
  BoundReference(const Reference& reference, const Operands& inputs, const Operands* results);
};

/// Each output's true values, as f64.
std::vector<Tensor> true_values(const Reference& reference, const Operands& inputs);

bool gives_nan(const Reference& reference, const Operands& inputs);

Cost cost_of(const Graph& graph);

}  // namespace opsweep::graph
