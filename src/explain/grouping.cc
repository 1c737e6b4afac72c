#include "explain/grouping.h"

#include <algorithm>
#include <span>
#include <utility>

namespace opsweep {
namespace {

// If up to this many operators fail unconditionally, each is taken to have its own bug. More than
// that are taken to share one.
constexpr std::size_t kMostSeparateOperators = 3;
// Exact conditions with up to this many terms in all are as easy to read as one inexact condition,
// so they are not merged.
constexpr std::size_t kMostPlainTerms = 4;
// Conditions that misclassify at most one case per this many failures are not refined.
constexpr std::int64_t kFailuresPerMisfit = 10;
// Up to this, a lower limit on a size may say only that a fault needs room to show.
constexpr double kLargestLeastSize = 16;

using Separations = std::vector<Separation>;

bool is_about_operator(const Term& term) { return term.fact.name == "op"; }

std::span<const Term> beside_operator(const Separation& separation) {
  const std::span<const Term> terms = separation.terms;
  return terms.subspan(!terms.empty() && is_about_operator(terms[0]) ? 1 : 0);
}

bool names_fact_of(const Separation& separation, const Term& term) {
  return std::ranges::any_of(separation.terms,
                             [&](const Term& own) { return own.fact.name == term.fact.name; });
}

// Counts misclassified cases: failures that no condition covers, and passes that one does.
std::int64_t misfits(const Separations& list, CaseSet failing, const CaseSet& passing) {
  CaseSet passing_left = passing;
  for (const Separation& separation : list) {
    failing = std::move(failing) - separation.cases;
    passing_left = std::move(passing_left) - separation.cases;
  }
  return failing.size() + passing.size() - passing_left.size();
}

// The cases of one operator or one output. For an operator, `term` is the term that selects them.
struct Portion {
  CaseSet cases;
  std::optional<Term> term;
};

class Grouper {
 public:
  Grouper(const FactTable& table, const Signs& signs, const std::function<void()>& check_interrupt)
      : table_(table),
        signs_(signs),
        separator_(table, signs.failing, check_interrupt),
        left_(signs.failing) {
    const FactColumn column = table.column({"", "op"});
    for (const FactValue* name : std::span(column.values).subspan(1)) {
      const Term term{{"", "op"}, Relation::equal, {*name}};
      operators_.push_back({column.where(term), term});
    }
    for (const CaseSet& cases : signs.by_output) outputs_.push_back({cases});
  }

  std::vector<FailureGroup> group() && {
    std::vector<FailureGroup> in_ranges;
    for (const SuspectRange& suspect : signs_.ranges) {
      std::optional<Separation> found = within(suspect);
      if (!found) continue;
      left_ = left_ - suspect.members;
      in_ranges.push_back({std::move(*found), suspect.members, nullptr, &suspect});
    }
    for (const Symptom& symptom : signs_.symptoms) {
      if ((symptom.cases & left_).empty()) continue;
      const Separations list = refined(symptom.cases & left_, symptom.contrast, 0);
      if (symptom.contrast.is_faint && claim_despite_luck(list, symptom)) continue;
      for (const Separation& found : list) claim(found, symptom);
    }
    for (FailureGroup& group : groups_) join_relatives(group);
    for (FailureGroup& group : groups_) join_other_operators(group);
    std::erase_if(groups_, [](const FailureGroup& group) { return group.members.empty(); });
    std::ranges::move(in_ranges, std::back_inserter(groups_));
    for (FailureGroup& group : groups_) drop_least_sizes(group);
    return std::move(groups_);
  }

 private:
  [[nodiscard]] CaseSet cases_of(const std::vector<Term>& terms) const {
    CaseSet cases = CaseSet::all(table_.rows());
    for (const Term& term : terms) cases = std::move(cases) & table_.where(term);
    return cases;
  }

  [[nodiscard]] bool is_least_size(const Term& term) const {
    const bool is_size =
        table_.vocabulary().is_dimension(term.fact) ||
        (!meaning_of(term.fact).empty() && table_.vocabulary().is_number(term.fact));
    if (!is_size || term.other || term.divisor != 0 || term.divisor_fact) return false;
    const double limit = term.values[0].number;
    return term.relation == Relation::unequal
               ? limit == 1
               : term.relation >= Relation::greater && limit <= kLargestLeastSize;
  }

  // Many faults take a few rows or channels to show. A term such as `batch != 1` is left out if it
  // rules out only experiments, and is not the whole trigger.
  void drop_least_sizes(FailureGroup& group) const {
    Separation& found = group.separation;
    group.too_small = CaseSet(table_.rows());
    for (std::size_t i = found.terms.size(); i-- > 0;) {
      const bool is_alone = beside_operator(found).size() == 1 && group.suspect == nullptr;
      if (is_alone || !is_least_size(found.terms[i])) continue;
      std::vector<Term> rest = found.terms;
      rest.erase(rest.begin() + static_cast<std::ptrdiff_t>(i));
      const CaseSet added = cases_of(rest) - found.cases;
      if (!added.is_within(signs_.experiments)) continue;
      found = {.terms = rest,
               .cases = found.cases | added,
               .is_tentative = found.is_tentative,
               .shared = found.shared};
      group.too_small = std::move(group.too_small) | added;
    }
  }

  // Drops the terms that only excuse cases which pass by luck, as where an error fades towards the
  // ends of its range. A term is needed if one of the controls breaks it and no other.
  [[nodiscard]] Separation with_needed_terms(Separation found, const CaseSet& controls) const {
    for (std::size_t i = found.terms.size(); i-- > 0;) {
      const Term term = found.terms[i];
      if (is_about_operator(term)) continue;
      std::vector<Term> rest = found.terms;
      rest.erase(rest.begin() + static_cast<std::ptrdiff_t>(i));
      const bool excludes_a_size = term.relation == Relation::unequal && term.divisor == 0 &&
                                   !term.other && !term.divisor_fact &&
                                   !meaning_of(term.fact).empty() && term.values[0].number > 1;
      const bool is_excuse = excludes_a_size || term.fact.name == "input";
      if (!is_excuse && !(controls & cases_of(rest)).is_within(table_.where(term))) continue;
      found.terms = std::move(rest);
      found.alike.clear();
    }
    found.cases = cases_of(found.terms);
    return found;
  }

  // What else it takes to fail within a range. Nothing if the range is not a trigger.
  [[nodiscard]] std::optional<Separation> within(const SuspectRange& suspect) const {
    const Portion op = operators_in(suspect.members).at(0);
    std::optional<Separation> found;
    if (!suspect.reaching.empty())
      found = separator_.cover(suspect.members, {suspect.reaching, true});
    const bool is_marginal =
        2 * (suspect.members & signs_.failing).size() < (signs_.failing & op.cases).size();
    if (!found && is_marginal && suspect.controls.size() > suspect.members.size())
      return std::nullopt;
    found = found ? with_needed_terms(std::move(*found), suspect.controls)
                  : Separation{.cases = CaseSet::all(table_.rows())};
    // The values fail only beside others, as in a block with a shared exponent.
    if (!(suspect.refuting & found->cases).empty()) return std::nullopt;
    const bool has_terms = !beside_operator(*found).empty();
    const CaseSet others = (signs_.failing & op.cases & found->cases) - suspect.members;
    // The terms pick more failures outside the range than inside it.
    if (has_terms && others.size() > suspect.members.size()) return std::nullopt;
    // Nearly any fault shows only over some range of ordinary values.
    const bool is_ordinary = suspect.range.contains(1) && suspect.range.contains(-1);
    if (is_ordinary && (has_terms || op.cases.is_within(signs_.failing))) return std::nullopt;
    return operators_.size() > 1 ? confined(std::move(*found), op) : found;
  }

  // For a backend with many bugs, the shortest description lumps them together. So if the
  // conditions fit poorly, the search is repeated for each operator, and then for each output.
  [[nodiscard]] Separations refined(const CaseSet& failing, const Contrast& contrast,
                                    int level) const {
    const CaseSet& passing = contrast.passing;
    Separations whole = separator_.separate(failing, contrast);
    const std::int64_t loose = misfits(whole, failing, passing);
    // If nothing was found, more searches would only risk a chance match.
    if (whole.empty() || kFailuresPerMisfit * loose <= failing.size()) return whole;
    for (; level < 2; ++level) {
      const std::vector<Portion>& portions = level == 0 ? operators_ : outputs_;
      const auto has_all = [&](const Portion& portion) { return failing.is_within(portion.cases); };
      if (std::ranges::any_of(portions, has_all)) continue;
      Separations parts;
      for (const Portion& portion : portions) {
        if ((failing & portion.cases).empty()) continue;
        Contrast own = contrast;
        if (portion.term) own.passing = passing & portion.cases;
        for (Separation& found : refined(failing & portion.cases, own, level + 1)) {
          if (!found.is_tentative) parts.push_back(confined(std::move(found), portion));
        }
      }
      if (2 * misfits(parts, failing, passing) <= loose) return parts;
      break;
    }
    return whole;
  }

  static Separation confined(Separation found, const Portion& portion) {
    if (!portion.term) return found;
    std::erase_if(found.terms, is_about_operator);
    found.terms.insert(found.terms.begin(), *portion.term);
    found.cases = std::move(found.cases) & portion.cases;
    return found;
  }

  static bool are_akin(const Symptom& a, const Symptom& b) {
    return &a == &b || (is_wrong_number(a.kind) && is_wrong_number(b.kind));
  }

  [[nodiscard]] std::vector<Portion> operators_in(const CaseSet& cases) const {
    std::vector<Portion> found;
    std::ranges::copy_if(operators_, std::back_inserter(found),
                         [&](const Portion& op) { return !(op.cases & cases).empty(); });
    return found;
  }

  // Makes a group of the symptom's failures that the condition covers, and of any related symptom
  // whose remaining failures it covers completely.
  void claim(const Separation& found, const Symptom& symptom) {
    CaseSet members = symptom.cases & left_ & found.cases;
    if (members.empty()) return;
    for (const Symptom& other : signs_.symptoms) {
      if (are_akin(symptom, other) && (other.cases & left_).is_within(found.cases))
        members = members | (other.cases & left_);
    }
    left_ = left_ - members;
    const std::vector<Portion> operators = operators_in(members);
    if (!beside_operator(found).empty() || operators.size() > kMostSeparateOperators) {
      return add({found, members, &symptom});
    }
    for (const Portion& op : operators) add({confined(found, op), members & op.cases, &symptom});
  }

  // Where many cases pass by luck, exact conditions list the inputs and shapes that were unlucky.
  // One loose condition for all wrong numbers is then nearer the truth.
  bool claim_despite_luck(const Separations& list, const Symptom& symptom) {
    const auto lists_cases = [](const Separation& found) {
      return std::ranges::any_of(found.terms, [](const Term& term) {
        return term.fact.name == "input" || term.fact.name == "shape";
      });
    };
    CaseSet uncovered = symptom.cases & left_;
    for (const Separation& found : list) uncovered = std::move(uncovered) - found.cases;
    if (uncovered.empty() && std::ranges::none_of(list, lists_cases)) return false;
    CaseSet members = symptom.cases & left_;
    for (const Symptom& other : signs_.symptoms) {
      if (are_akin(symptom, other)) members = std::move(members) | (other.cases & left_);
    }
    std::optional<Separation> cover = separator_.cover(members, symptom.contrast);
    // Experiments try several seeds, so theirs are no lucky passes.
    const CaseSet controls = symptom.contrast.passing & signs_.experiments;
    if (cover && !controls.empty()) cover = with_needed_terms(std::move(*cover), controls);
    if (!cover || beside_operator(*cover).empty()) return false;
    claim(*cover, symptom);
    return true;
  }

  // Groups whose conditions select the same cases are merged, even if their symptoms differ.
  void add(FailureGroup group) {
    const auto same = std::ranges::find_if(groups_, [&](const FailureGroup& each) {
      return each.separation.cases == group.separation.cases;
    });
    if (same == groups_.end()) return groups_.push_back(std::move(group));
    same->members = same->members | group.members;
  }

  // `members`, plus all failures that fit any hypothesis which at least half of `members` fit.
  [[nodiscard]] CaseSet explained_like(const CaseSet& members) const {
    CaseSet alike = members;
    for (const CaseSet& fitting : signs_.by_hypothesis) {
      if (2 * (fitting & members).size() >= members.size()) alike = std::move(alike) | fitting;
    }
    return alike;
  }

  static bool share_a_fact(const FailureGroup& a, const FailureGroup& b) {
    return std::ranges::any_of(beside_operator(a.separation),
                               [&](const Term& term) { return names_fact_of(b.separation, term); });
  }

  // Some inputs mask a bug, and others change its kind of failure. Exact conditions that exclude
  // those inputs split one bug into several groups. This merges such groups if one nearly exact
  // condition covers them all.
  void join_relatives(FailureGroup& group) {
    if (group.members.empty()) return;
    CaseSet reach = group.members;
    for (const Portion& op : operators_in(group.members)) reach = std::move(reach) | op.cases;
    for (const Symptom& other : signs_.symptoms) {
      if (!are_akin(other, *group.symptom)) reach = std::move(reach) - other.cases;
    }
    const CaseSet alike = explained_like(group.members);
    CaseSet members = group.members | (left_ & alike & reach);
    bool is_exact = members == group.members;
    std::size_t terms = 0;
    std::vector<FailureGroup*> relatives;
    for (FailureGroup& other : groups_) {
      if (other.members.empty() || (&other != &group && !other.members.is_within(reach))) continue;
      const bool is_alike = 2 * (other.members & alike).size() >= other.members.size();
      if (!is_alike && !share_a_fact(group, other)) continue;
      relatives.push_back(&other);
      members = std::move(members) | other.members;
      terms += beside_operator(other.separation).size();
      is_exact &= (other.separation.cases & group.symptom->contrast.passing).empty();
    }
    if (members == group.members || (is_exact && terms <= kMostPlainTerms)) return;
    std::optional<Separation> cover = separator_.cover(members, group.symptom->contrast);
    // Reject a merged condition that uses a fact which none of the groups used: that fact serves
    // only to make it fit.
    const auto was_named = [&](const Term& term) {
      return std::ranges::any_of(relatives, [&](const FailureGroup* each) {
        return names_fact_of(each->separation, term);
      });
    };
    if (!cover || !std::ranges::all_of(beside_operator(*cover), was_named)) return;
    for (FailureGroup* other : relatives) other->members = other->members - members;
    left_ = left_ - members;
    group = {std::move(*cover), std::move(members), group.symptom};
  }

  // Merges groups that differ only in their operator. Operators with the same symptom under the
  // same condition probably share the faulty code.
  void join_other_operators(FailureGroup& group) {
    const auto names_some = [](const FailureGroup& each) {
      const std::vector<Term>& terms = each.separation.terms;
      return !each.members.empty() && terms.size() > 1 && is_about_operator(terms[0]) &&
             terms[0].relation == Relation::equal;
    };
    if (!names_some(group)) return;
    Separation& joined = group.separation;
    for (FailureGroup& other : groups_) {
      if (&other == &group || other.symptom != group.symptom || !names_some(other) ||
          !std::ranges::is_permutation(beside_operator(joined), beside_operator(other.separation)))
        continue;
      std::vector<FactValue>& names = joined.terms[0].values;
      std::ranges::copy(other.separation.terms[0].values, std::back_inserter(names));
      std::ranges::sort(names, {}, &FactValue::word);
      const auto keep_common = [](std::vector<Term>& terms, const std::vector<Term>& others) {
        std::erase_if(terms,
                      [&](const Term& term) { return std::ranges::count(others, term) == 0; });
      };
      keep_common(joined.alike, other.separation.alike);
      keep_common(joined.shared, other.separation.shared);
      joined.cases = std::move(joined.cases) | other.separation.cases;
      group.members = std::move(group.members) | other.members;
      other.members = other.members - group.members;
    }
  }

  const FactTable& table_;
  const Signs& signs_;
  Separator separator_;
  std::vector<Portion> operators_;
  std::vector<Portion> outputs_;
  /// The failures that are in no group yet.
  CaseSet left_;
  /// A group that has been merged into another stays here, with no members.
  std::vector<FailureGroup> groups_;
};

}  // namespace

std::vector<FailureGroup> group_failures(const FactTable& table, const Signs& signs,
                                         const std::function<void()>& check_interrupt) {
  return Grouper(table, signs, check_interrupt).group();
}

}  // namespace opsweep
