#pragma once

#include <functional>
#include <vector>

#include "ops/comparison.h"
#include "triage/separation.h"

/// Which failures belong together.
namespace opsweep {

/// One mistake in the maths shows as any of these kinds, depending on the inputs.
constexpr bool is_wrong_number(Kind kind) { return kind >= Kind::value; }

/// Failures of one kind and, for errors and crashes, with one message.
struct Symptom {
  Kind kind = Kind::error;
  CaseSet cases;
  /// With the cases that are known not to have it.
  Contrast contrast;
};

/// How the failures of a table show.
struct Signs {
  CaseSet failing;
  /// The commonest first.
  std::vector<Symptom> symptoms;
  /// For each output, the failures whose worst element it holds.
  std::vector<CaseSet> by_output;
  /// For each hypothesis, the failures that it fits.
  std::vector<CaseSet> by_hypothesis;
};

struct FailureGroup {
  /// It holds for all members.
  Separation separation;
  CaseSet members;
  /// That of most members. It points into the signs.
  const Symptom* symptom = nullptr;
};

/// No failure is in two groups, and those that no condition fits are in none.
std::vector<FailureGroup> group_failures(const FactTable& table, const Signs& signs,
                                         const std::function<void()>& check_interrupt);

}  // namespace opsweep
