#pragma once

#include <span>

#include "explain/fact_table.h"

namespace opsweep {

/// The cases that bear on one condition, among those of its operators.
struct Trials {
  /// Those that the condition is meant to explain, and those known to be free of that failure.
  CaseSet failing;
  CaseSet passing;
  CaseSet experiments;
  /// Without the passing cases that lack the values of its range, if it has one.
  CaseSet in_range;
  /// All failures of that kind, whatever cause they are put down to.
  CaseSet failing_alike;
};

/// Whether the experiments bear out a conjunction of terms about whole cases: several that match
/// fail and next to none passes; and the cases that break one term alone pass, right up to its
/// limit if it is a threshold.
bool is_borne_out(const FactTable& table, std::span<const Term> terms, const Trials& trials);

}  // namespace opsweep
