#pragma once

#include <functional>
#include <vector>

#include "explain/separation.h"
#include "explain/value_range.h"
#include "judge/comparison.h"

/// Groups failures by their likely cause.
namespace opsweep {

/// One mistake in the maths shows as any of these kinds, depending on the inputs.
constexpr bool is_wrong_number(Kind kind) { return kind >= Kind::value; }

/// Failures of one kind and, for errors and crashes, with one message.
struct Symptom {
  Kind kind = Kind::error;
  CaseSet cases;
  /// The cases that are known not to have this symptom, to compare against.
  Contrast contrast;
};

/// A range of one operator's input that may be a trigger.
struct SuspectRange {
  ValueRange range;
  /// The failures that are wrong only within it.
  CaseSet members;
  /// The passing cases that hold values in it. The others say nothing about it.
  CaseSet reaching;
  /// Those of them into which wrong values were moved that no failing case has on their own.
  CaseSet refuting;
  /// The passing cases that can show a further term to be needed: those into which the wrong values
  /// were moved or, if no experiment has moved them, all that reach the range.
  CaseSet controls;
};

/// A table's failures, indexed by symptom, by output and by hypothesis.
struct Signs {
  CaseSet failing;
  CaseSet experiments;
  /// The commonest first.
  std::vector<Symptom> symptoms;
  /// For each output, the failures whose worst element is in that output.
  std::vector<CaseSet> by_output;
  /// For each hypothesis, the failures that it fits.
  std::vector<CaseSet> by_hypothesis;
  std::vector<SuspectRange> ranges;
};

struct FailureGroup {
  /// A condition that holds for all members.
  Separation separation;
  CaseSet members;
  /// The symptom of most members. Points into Signs::symptoms.
  const Symptom* symptom = nullptr;
  /// If set, in place of a symptom, the condition holds within that range. Points into Signs.
  const SuspectRange* suspect = nullptr;
  /// Experiments that match, but are too small to show the fault.
  CaseSet too_small;
};

/// No failure is in two groups, and those that no condition fits are in none.
std::vector<FailureGroup> group_failures(const FactTable& table, const Signs& signs,
                                         const std::function<void()>& check_interrupt);

}  // namespace opsweep
