#pragma once

#include <functional>
#include <vector>

#include "explain/fact_table.h"

/// The terms from which conditions are built, and how much each is to be suspected beforehand.
namespace opsweep {

struct CandidatePredicate {
  Term term;
  CaseSet cases;
  /// The cost of naming the term, and its opposite: minus log2 of its chance before any result is
  /// seen. Among terms that fit equally well, the cheapest is the likeliest trigger.
  double bits = 0;
  double opposite_bits = 0;
};

/// The terms of one form about one fact.
struct CandidateFamily {
  enum class Form : std::uint8_t {
    plain,
    words,       ///< equalities, which may be joined into a set
    thresholds,  ///< `>=`, at some of the fact's values
    group,       ///< about several operands, so a term's opposite is not its complement
  };

  Form form = Form::plain;
  std::vector<CandidatePredicate> candidates;
  /// The cases for which either a term or its opposite holds.
  CaseSet domain;
  /// What a set costs before its members are named.
  double bits = 0;
  /// Whether kernels often branch on its fact, so that it is worth a remark.
  bool is_prominent = false;
  bool is_about_shape = false;
};

/// The families whose terms tell some cases from others. Their chances add up to one. Where a fact
/// has too many values to try all, those of the `failing` cases are preferred.
std::vector<CandidateFamily> list_candidates(const FactTable& table, const CaseSet& failing,
                                             const std::function<void()>& check_interrupt);

}  // namespace opsweep
