#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "triage/suspects.h"

namespace opsweep {

/// Terms that together pick out failing cases.
struct Separation {
  /// The operator first, and then the term that rules out the most. Empty if nothing passes.
  std::vector<Term> terms;
  /// All cases of the table for which they hold.
  CaseSet cases;
  /// Whether it fits exactly, but on so few cases that it may do so by chance.
  bool is_tentative = false;
  /// Other terms that would do as well in place of one of these.
  std::vector<Term> alike;
  /// What else all its failures have, and most passing cases do not.
  std::vector<Term> shared;
};

/// The cases that failures are told from, and what the failures say of their trigger.
struct Contrast {
  CaseSet passing;
  /// Whether they are of a kind that comes from values, which makes a shape a less likely trigger.
  bool is_about_values = false;
};

/// Finds the conditions that give the shortest description of which cases fail.
///
/// A condition saves the bits that it takes to list the failures among all cases, less those that
/// it takes to list them on either side of it, less the cost of its terms. As those costs are
/// chances that add up to one, failures that strike at random let some condition save k bits in at
/// most about one run in 2^k.
class Separator {
 public:
  /// The table must outlive it.
  Separator(const FactTable& table, const CaseSet& all_failing,
            std::function<void()> check_interrupt);

  /// Cases in neither set count for nothing. A failure belongs to the first separation that holds
  /// for it, and perhaps to none.
  [[nodiscard]] std::vector<Separation> separate(const CaseSet& failing,
                                                 const Contrast& contrast) const;

  /// One condition that holds for all these failures and few passing cases, if there is one.
  [[nodiscard]] std::optional<Separation> cover(const CaseSet& failing,
                                                const Contrast& contrast) const;

 private:
  class Search;

  const FactTable& table_;
  std::function<void()> check_interrupt_;
  std::vector<SuspectFamily> families_;
  std::vector<double> log_factorials_;
};

}  // namespace opsweep
