#pragma once

#include "ops/graph/graph_operator.h"
#include "ops/sweep_space.h"

namespace opsweep::graph {

/// The example, then other values, sizes, strides and attributes. It has no case that the reference
/// refuses, or whose inputs lie outside the reference's domain.
SweepSpace sweep_space(const GraphOperator& op);

}  // namespace opsweep::graph
