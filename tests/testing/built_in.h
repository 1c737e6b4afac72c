#pragma once

#include <string_view>

#include "case/case.h"
#include "ops/registry.h"

/// Short ways to the built-in operators.
namespace opsweep {

inline const Operator& find_operator(std::string_view name) { return Registry().find(name); }
inline const Signature& find_signature(std::string_view name) { return find_operator(name).signature(); }
inline Case parse_case(std::string_view line) { return parse_case(line, Registry()); }

/// For a call whose inputs these are; those of one rank, over a mesh.
inline Attributes with_defaults(const Signature& signature, const Attributes& given, const Operands& inputs = {}) {
  return find_operator(signature.name).complete(given_by(signature, inputs), given);
}

}  // namespace opsweep
