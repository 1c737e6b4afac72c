#pragma once

#include <memory>

#include "ops/graph/graph_operator.h"
#include "ops/input_generator.h"

namespace opsweep::graph {

/// The input families of "What is swept" in docs/verify.md. The operator must outlive it.
std::unique_ptr<const InputGenerator> make_generator(const GraphOperator& op);

}  // namespace opsweep::graph
