#include "known/drafts.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <map>
#include <set>
#include <sstream>
#include <utility>

#include "explain/element_coverage.h"
#include "known/rules.h"
#include "support/text.h"

namespace opsweep {
namespace {

// Of the failures that no condition fits.
constexpr std::int64_t kMostCasesListed = 200;

std::string toml_text(const std::string& text) {
  std::ostringstream out;
  out << toml::toml_formatter(toml::value(text), toml::format_flags::allow_unicode_strings);
  return out.str();
}

std::string toml_comment(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c > '~'; }, ' ');
  return "# " + text + '\n';
}

// What one rule must cover.
struct Failures {
  std::set<Kind> kinds;
  std::optional<WrongErrors> errors;
  double worst_error = 0;

  void add(const Comparison& verdict) {
    kinds.insert(verdict.kind.value_or(Kind::error));
    worst_error = std::max(worst_error, verdict.worst_error.value_or(HUGE_VAL));
    if (!verdict.wrong_errors) return;
    if (!errors) errors.emplace();
    errors->add(*verdict.wrong_errors);
  }
};

// Failures with different sorts of limit need a rule each, or the laxest would hold for all.
enum class Measure : std::uint8_t { elements, bounds, none };

Measure measure_of(const Comparison& verdict) {
  const Kind kind = verdict.kind.value_or(Kind::error);
  if (kind >= kFirstResultKind && verdict.wrong_errors) return Measure::elements;
  const bool has_ratio = kind >= Kind::value && verdict.wrong > 0 &&
                         std::isfinite(verdict.worst_error.value_or(HUGE_VAL));
  return has_ratio ? Measure::bounds : Measure::none;
}

// The least number of two digits that is no smaller.
std::string limit_line(std::string_view key, double worst) {
  double limit = parse_real(fmt::format("{:.1e}", worst));
  if (limit < worst) limit += std::pow(10, std::floor(std::log10(worst)) - 1);
  return std::isfinite(limit) ? fmt::format("{} = {:.2g}\n", key, limit) : "";
}

std::string draft_limits(Measure measure, const Failures& failures) {
  if (measure == Measure::none) return "";
  if (measure == Measure::bounds) return limit_line(kBoundLimit, failures.worst_error);
  const WrongErrors& errors = failures.errors.value();
  std::string text;
  for (const ElementLimit& each : kElementLimits) {
    if (std::isfinite(errors.*each.error)) text += limit_line(each.key, errors.*each.error);
  }
  if (errors.unwritten > 0) text += fmt::format("{} = {:.0f}\n", kUnwrittenLimit, errors.unwritten);
  for (const LimitSwitch& each : kLimitSwitches) {
    if (errors.*each.has) text += fmt::format("{} = true\n", each.key);
  }
  return text;
}

using FailuresByMeasure = std::map<Measure, Failures>;

std::string draft_rules(const FailuresByMeasure& all, const Condition& when,
                        const std::string& advice) {
  std::vector<std::string> rules;
  for (const auto& [measure, failures] : all) {
    std::vector<std::string> kinds;
    kinds.reserve(failures.kinds.size());
    for (const Kind kind : failures.kinds) kinds.push_back(fmt::format("\"{}\"", to_string(kind)));
    const std::string listed = fmt::format("{}", fmt::join(kinds, ", "));
    rules.push_back(fmt::format("[[rule]]\nwhen = {}\nkind = {}\n{}reason = \"{}: say why\"\n{}",
                                toml_text(when.to_string()),
                                kinds.size() == 1 ? listed : "[" + listed + "]",
                                draft_limits(measure, failures), kDraftMark, advice));
  }
  return fmt::format("{}", fmt::join(rules, "\n"));
}

// A condition that held for operators with no failure would hide their future ones.
Condition narrowed(const Cause& cause, bool has_range) {
  std::vector<Term> terms = cause.condition.terms();
  if (!has_range) std::erase_if(terms, [](const Term& term) { return term.fact.is_of_element(); });
  if (std::ranges::count(terms, Fact{"", "op"}, &Term::fact) > 0) return Condition::all_of(terms);
  Term operators{{"", "op"}};
  for (const auto& [name, count] : cause.operators) operators.values.push_back({name});
  terms.insert(terms.begin(), operators);
  return Condition::all_of(terms);
}

// Collects the failures of one cause, and writes its rules.
class CauseDraft {
 public:
  explicit CauseDraft(const Cause& cause) : cause_(&cause) {}

  void add(std::int64_t position, const Result& result) {
    if (!std::ranges::binary_search(cause_->positions, position)) return;
    for (const Comparison& fault : faults_of(result.verdict)) {
      const bool has_range = cause_->range && has_wrong_elements(fault.kind.value_or(Kind::error));
      (has_range ? in_range_ : failures_)[measure_of(fault)].add(fault);
    }
    if (cause_->fit != Fit::none || cause_->count() > kMostCasesListed) return;
    const Term is_case{{"", "case"}, Relation::equal, {{result.line}}};
    listing_ += '\n' + draft_rules(std::exchange(failures_, {}), Condition::all_of({is_case}), "");
  }

  [[nodiscard]] std::string text() const {
    const Cause& cause = *cause_;
    const std::string head =
        '\n' + toml_comment(fmt::format("{} failed, such as: {}", cause.count(), cause.example));
    if (cause.fit == Fit::none) {
      return head + (listing_.empty()
                         ? "# No condition fits them, and they are too many to list.\n"
                         : "# No condition fits them, so each has a rule of its own.\n" + listing_);
    }
    const std::string advice = fmt::format(
        "# sometimes = true  # or narrow it: {} cases that match pass, and would be `fixed`\n",
        cause.matching.passed);
    const std::string ranged = draft_rules(in_range_, narrowed(cause, true), "");
    return head + ranged + (ranged.empty() || failures_.empty() ? "" : "\n") +
           draft_rules(failures_, narrowed(cause, false), cause.fit == Fit::partial ? advice : "");
  }

 private:
  const Cause* cause_;
  FailuresByMeasure failures_;
  /// Those whose wrong elements lie in the range of values that the cause names.
  FailuresByMeasure in_range_;
  std::string listing_;
};

}  // namespace

std::string draft_known_rules(const Store& store, const RunRecord& run,
                              const std::vector<Cause>& causes) {
  std::string text = fmt::format(
      "# Drafted from run {}. Check that each rule is as narrow as its fault, and write its "
      "reason.\n\n"
      "backend = {}\n",
      run.id, toml_text(run.backend));
  if (const auto numbers = version_numbers(run.backend_version)) {
    text += fmt::format("# version = \"{}\"\n", fmt::join(*numbers, "."));
  }
  if (run.profile != to_string(Profile::standard))
    text += "profile = " + toml_text(run.profile) + '\n';
  std::vector<CauseDraft> drafts(causes.begin(), causes.end());
  store.for_each_result(run.id, [&](std::int64_t position, const Result& result) {
    for (CauseDraft& draft : drafts) draft.add(position, result);
  });
  for (const CauseDraft& draft : drafts) text += draft.text();
  return text;
}

}  // namespace opsweep
