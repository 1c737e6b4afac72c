#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

#include "ops/elementwise/formula.h"

namespace opsweep::graph {

/// An elementwise function that has no primitive of its own.
struct Function {
  std::size_t operands = 1;
  /// Whether it jumps between values that need no rounding, as floor does.
  bool is_step = false;
  /// Operands that it does not have are zero.
  std::function<elementwise::ReferenceValue(double, double)> value;
};

/// One of the elementwise catalogue's, an operation on integers, or a rounding to an fp8 type.
/// Throws Error, with a suggestion.
const Function& find_function(std::string_view name);

}  // namespace opsweep::graph
