#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "evidence/evidence.h"
#include "judge/error_map.h"

/// A claim says that every wrong element lies inside some set. choose_claims tests whether that is
/// more than chance.
namespace opsweep::evidence {

using Mark = ErrorMap::Mark;
using Marks = std::vector<Mark>;

struct Claim {
  /// Its `split` is left for choose_claims to fill in.
  Finding finding;
  /// Marks what is outside the set as skipped.
  std::function<void(Marks&)> narrow;
  /// How many of the set's limits were fitted to the positions of the wrong elements.
  int fitted = 0;
  /// The natural logarithm of the number of sets like it that could have been chosen.
  double log_choices = 0;
};

/// Returns the claims whose sets contain every wrong element among these marks.
using ClaimSource = std::function<std::vector<Claim>(const Marks&)>;

/// Chooses the claim that best separates wrong elements from right ones. It then repeats with the
/// other sources, on the elements inside that claim's set. docs/reference/evidence.md gives the
/// test.
std::vector<Finding> choose_claims(const Marks& marks, std::vector<ClaimSource> sources);

/// The natural logarithm of n choose k.
double log_combinations(std::int64_t n, std::int64_t k);

/// "3", "3-7" or "1, 4, 6-8". Past six runs it ends with an ellipsis.
std::string format_indices(const std::vector<bool>& is_member);

}  // namespace opsweep::evidence
