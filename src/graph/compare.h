#pragma once

#include <memory>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "ops/operator.h"

namespace opsweep::graph {

/// A graph whose inputs are those of a call, and then these constants. Its outputs are the call's.
struct Reference {
  std::shared_ptr<const Graph> graph;
  std::vector<Tensor> constants;
};

/// Judges a finished call. It is right if it agrees with any one of the references. Throws
/// InvalidError if they do not fit its tensors, or take an index that is out of range.
Comparison compare(std::span<const Reference> references, const Call& call, const Criteria& criteria);

/// Each output's true values, as f64.
std::vector<Tensor> true_values(const Reference& reference, const Operands& inputs);

/// Of a judgement without samples.
Cost cost_of(const Graph& graph);

}  // namespace opsweep::graph
