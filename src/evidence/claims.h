#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "evidence/evidence.h"
#include "ops/survey.h"

/// Claims that every wrong element lies inside some set, and the test of whether one means
/// anything.
namespace opsweep::evidence {

using Mark = Survey::Mark;
using Marks = std::vector<Mark>;

struct Claim {
  /// Without its split.
  Finding finding;
  /// Marks what is outside the set as skipped.
  std::function<void(Marks&)> narrow;
  /// How many of the set's limits were taken from the wrong elements.
  int fitted = 0;
  /// The natural logarithm of the number of sets like it that could have been chosen.
  double log_choices = 0;
};

/// The claims that hold every wrong one of these marks.
using ClaimSource = std::function<std::vector<Claim>(const Marks&)>;

/// The claim that best separates wrong marks from right ones, then the best from another source
/// among what the first leaves inside, and so on. docs/evidence.md gives the test.
std::vector<Finding> choose_claims(const Marks& marks, std::vector<ClaimSource> sources);

/// The natural logarithm of n choose k.
double log_combinations(std::int64_t n, std::int64_t k);

/// "3", "3-7" or "1, 4, 6-8". Past six runs it ends with an ellipsis.
std::string format_indices(const std::vector<bool>& is_member);

}  // namespace opsweep::evidence
