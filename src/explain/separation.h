#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "explain/candidates.h"

namespace opsweep {

/// A condition: a conjunction of terms that selects failing cases.
struct Separation {
  /// The operator first, and then the term that rules out the most. Empty if nothing passes.
  std::vector<Term> terms;
  /// All cases of the table for which every term holds.
  CaseSet cases;
  /// Whether it fits exactly, but on so few cases that it may do so by chance.
  bool is_tentative = false;
  /// Other terms that would do as well in place of one of these.
  std::vector<Term> alike;
  /// Further terms that hold for all its failures, and not for most passing cases.
  std::vector<Term> shared;
};

/// The passing cases that failures are compared with, and a hint about the failures' trigger.
struct Contrast {
  CaseSet passing;
  /// Whether the kind of failure depends on values, which makes a shape a less likely trigger.
  bool is_about_values = false;
  /// Whether most failures have so few wrong elements that many cases like them pass by luck.
  bool is_faint = false;
};

/// Finds the conditions that give the shortest description of which cases fail (minimum description
/// length).
///
/// A condition's saving is the bits needed to list the failures among all cases, minus the bits to
/// list them inside and outside the condition, minus the cost of its terms. The costs are code
/// lengths whose probabilities add up to one, so with random failures some condition saves k bits
/// in at most about one run in 2^k.
class Separator {
 public:
  /// The table must outlive it.
  Separator(const FactTable& table, const CaseSet& all_failing,
            std::function<void()> check_interrupt);

  /// Cases that are in neither `failing` nor `contrast.passing` are ignored. A failure belongs to
  /// the first separation that holds for it, if any.
  [[nodiscard]] std::vector<Separation> separate(const CaseSet& failing,
                                                 const Contrast& contrast) const;

  /// One condition that holds for all these failures and few passing cases, if there is one.
  [[nodiscard]] std::optional<Separation> cover(const CaseSet& failing,
                                                const Contrast& contrast) const;

 private:
  class Search;

  const FactTable& table_;
  std::function<void()> check_interrupt_;
  std::vector<CandidateFamily> families_;
  std::vector<double> log_factorials_;
};

}  // namespace opsweep
