#pragma once

#include <memory>

#include "inputs/fill.h"
#include "ops/graph/graph_operator.h"
#include "ops/input_generator.h"

namespace opsweep::graph {

/// The input families of "What is swept" in docs/guides/verify.md. The operator must outlive it.
std::unique_ptr<const InputGenerator> make_generator(const GraphOperator& op);

/// Those of its families that need no example, and how an input takes one.
std::vector<std::string> real_families();
ValueMaker family_values(std::string_view family, const Case& subject, std::size_t input,
                         std::uint64_t seed);
void fill_family(std::string_view family, const Case& subject, std::size_t input,
                 std::uint64_t seed, const Tensor& tensor);

}  // namespace opsweep::graph
