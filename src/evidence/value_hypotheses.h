#pragma once

#include <optional>
#include <span>

#include "evidence/variables.h"

/// Hypotheses that relate each suspect result to its true value or its inputs.
namespace opsweep::evidence {

/// The elements that a hypothesis must explain: the wrong ones, or those that a bias misrounds.
struct Suspects {
  const Survey::Samples& samples;
  DType dtype;
  bool are_wrong;
};

/// Zeros, a copy of an input, or one value throughout: results that owe nothing to the operator.
std::optional<Finding> find_blank(const Suspects& suspects, std::span<const Variable> inputs);

/// Truncation, a factor, an offset, or the right values in the wrong places.
std::optional<Finding> find_distortion(const Suspects& suspects);

/// Whether the errors have the size and the signs that rounding to `narrow` gives.
bool looks_rounded_to(const Suspects& suspects, DType narrow);

/// Whether `narrow` holds every result exactly, and they are too many for that to be luck.
bool are_values_of(const Suspects& suspects, DType narrow);

}  // namespace opsweep::evidence
