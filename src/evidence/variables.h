#pragma once

#include <string>
#include <vector>

#include "evidence/claims.h"
#include "ops/operator.h"

/// For which input values the results are wrong.
namespace opsweep::evidence {

/// One number for each mark: an input's elements, or a trait of groups.
struct Variable {
  std::string name;
  std::vector<double> values;
  /// Those of the input's type. A trait has neither subnormals nor kinks.
  std::optional<FloatFormat> format;
  std::vector<double> kinks;
};

/// The inputs that have the same dimensions as the output at that index, the leading one first.
std::vector<Variable> input_variables(const Operator& op, const Problem& problem, const Call& call,
                                      std::size_t index, const ErrorMap::OutputErrors& output);

/// The variable must outlive the source.
ClaimSource value_claims(const Variable& variable, const std::string& unit);

/// `wrong` holds the variable's values at the wrong elements, and f32 must hold the output's.
RightValues right_values(const Variable& variable, const std::vector<ValueSpan>& wrong,
                         const ErrorMap::OutputErrors& output);

}  // namespace opsweep::evidence
