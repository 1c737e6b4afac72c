#pragma once

#include <optional>
#include <span>

#include "evidence/variables.h"

/// Hypotheses that relate each suspect result to its true value or its inputs.
namespace opsweep::evidence {

/// The elements that a hypothesis must explain: the wrong ones or, for a bias failure, the
/// misrounded ones.
struct WrongSamples {
  const ErrorMap::Samples& samples;
  DType dtype;
  bool are_wrong;
};

/// Finds results that the operator did not compute: zeros, a copy of an input, or one constant.
std::optional<Finding> find_blank(const WrongSamples& wrong, std::span<const Variable> inputs);

/// Results that are the true values rounded toward zero.
std::optional<Finding> find_truncation(const WrongSamples& wrong);

/// Truncation, a factor, an offset, or the right values in the wrong places.
std::optional<Finding> find_distortion(const WrongSamples& wrong);

/// Whether the errors have the size and the signs that rounding to `narrow` gives.
bool looks_rounded_to(const WrongSamples& wrong, DType narrow);

/// Whether every result is exactly representable in `narrow`, with too many distinct ones for that
/// to be chance.
bool are_values_of(const WrongSamples& wrong, DType narrow);

}  // namespace opsweep::evidence
