#pragma once

#include "ops/graph/graph_operator.h"

namespace opsweep::graph {

/// The example, then other values, sizes, strides and attributes. It has no case that the reference
/// refuses, or whose inputs lie outside the reference's domain.
std::vector<DefaultSuite> default_sweep(const GraphOperator& op);

}  // namespace opsweep::graph
