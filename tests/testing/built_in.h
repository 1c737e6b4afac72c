#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "case/case.h"
#include "ops/registry.h"
#include "tensor/exact_values.h"

/// Short ways to the built-in operators.
namespace opsweep {

inline const Registry& built_in() {
  static const Registry registry;
  return registry;
}

inline const Operator& find_operator(std::string_view name) { return built_in().find(name); }
inline const Signature& find_signature(std::string_view name) {
  return find_operator(name).signature();
}
inline Case parse_case(std::string_view line) { return parse_case(line, built_in()); }

/// For a call whose inputs these are; those of one rank, over a mesh.
inline Attributes with_defaults(const Signature& signature, const Attributes& given,
                                const Operands& inputs = {}) {
  return find_operator(signature.name).complete(given_by(signature, inputs), given);
}

/// The true values of one output, in row-major order.
inline std::vector<double> reference_of(const Call& call, std::size_t output = 0) {
  const Tensor tensor =
      find_operator(call.signature->name).reference(call, output, stored_inputs(call)).value();
  std::vector<ExactValue> exact(tensor.size());
  read_exact(tensor, 0, exact);
  std::vector<double> values(exact.size());
  std::ranges::transform(exact, values.begin(), [](ExactValue value) { return value.real(); });
  return values;
}

}  // namespace opsweep
