#pragma once

#include <string>
#include <vector>

#include "testing/big.h"

namespace opsweep::test {

/// A function's operands, and then its other attributes.
using Bigs = std::vector<Big>;

/// An elementwise function by its definition, in MPFR.
struct BigFunction {
  Big (*value)(const Bigs&);
  /// Of the gamma family, which has poles at the integers up to zero.
  bool is_slow = false;
  /// At extreme operands its steps lie closer than a numerical derivative can resolve.
  bool has_dense_steps = false;
};

/// Throws for a function that has not been added.
const BigFunction& big_function(const std::string& name);

}  // namespace opsweep::test
