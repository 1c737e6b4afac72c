#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "evidence/evidence.h"
#include "execute/verdict.h"
#include "explain/condition.h"

/// Failures whose trigger is a range of one input's values.
namespace opsweep {

/// What one failure shows about the values of its inputs.
struct ValueEvidence {
  enum class Weight : std::uint8_t {
    none,     ///< it may lie within a range, but does not move the ends
    extends,  ///< an experiment with values that were chosen to move them
    founds,   ///< its wrong elements go by one input's values, and by nothing else
  };

  WrongInputs wrong;
  RightValues right;
  Weight weight = Weight::none;

  static ValueEvidence of(const Verdict& verdict, bool has_chosen_values);
};

struct ValueRange {
  std::string input;
  /// Such as `x >= 60`: one limit, two limits, or a set of single values.
  std::vector<Term> terms;
  /// The values that were seen to be wrong. The terms hold for them all.
  std::vector<ValueSpan> wrong;
  /// Some values outside the range that were seen to be right.
  std::vector<double> right;

  [[nodiscard]] bool contains(double value) const;
  /// Whether the case is known to hold enough values from among the wrong ones that its pass counts
  /// against the range. That is never known of a file, or of an operator's own distribution.
  [[nodiscard]] bool is_reached_by(const Case& subject) const;
};

struct RangeCluster {
  ValueRange range;
  /// The failures whose wrong elements all lie in the range. Each is in at most one cluster.
  std::vector<std::size_t> members;
};

/// For the failures of one operator. The members are indices into them.
std::vector<RangeCluster> cluster_by_values(std::span<const ValueEvidence* const> failures,
                                            const Vocabulary& vocabulary);

}  // namespace opsweep
