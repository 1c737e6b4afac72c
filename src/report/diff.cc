#include "report/diff.h"

#include <fmt/format.h>

#include <cmath>
#include <unordered_map>

#include "support/text.h"

namespace opsweep {
namespace {

// Reordering a sum moves an error by a small factor, so only more than a doubling is a change.
constexpr double kChangeFactor = 2;
// One ULP of the usual budget of 16. Below this, errors are the luck of the last rounding.
constexpr double kRoundingLuck = 1.0 / 16;
// Runs at different times differ by this share, however steady each one's own samples are.
constexpr double kLeastChangeOfTime = 0.1;

const NameTable<Change>& change_names() {
  using enum Change;
  static const NameTable<Change> table("change", {{"new-failure", new_failure},
                                                  {"no-longer-known", no_longer_known},
                                                  {"graver-kind", graver_kind},
                                                  {"lost", lost},
                                                  {"less-accurate", less_accurate},
                                                  {"slower", slower},
                                                  {"profile", profile},
                                                  {"hidden", hidden},
                                                  {"missing", missing},
                                                  {"milder-kind", milder_kind},
                                                  {"now-known", now_known},
                                                  {"fixed", fixed},
                                                  {"gained", gained},
                                                  {"more-accurate", more_accurate},
                                                  {"faster", faster},
                                                  {"added", added}});
  return table;
}

Outcome outcome_of(const Verdict& verdict) {
  return {verdict.status, verdict.kind,   verdict.worst_error,
          verdict.wrong,  verdict.reason, verdict.timing ? verdict.call_seconds : std::nullopt,
          verdict.timing};
}

// The new time over the old, if both were taken in the same way.
std::optional<double> slowdown_of(const Outcome& before, const Outcome& after) {
  if (!before.timing || !after.timing || before.timing->rotates != after.timing->rotates) return {};
  return after.call_seconds.value() / before.call_seconds.value();
}

std::optional<Change> classify_times(const Outcome& before, const Outcome& after, double slowdown) {
  const double noise = before.timing.value().spread + after.timing.value().spread;
  if (std::max(slowdown, 1 / slowdown) <= 1 + kLeastChangeOfTime + noise) return std::nullopt;
  return slowdown > 1 ? Change::slower : Change::faster;
}

bool is_worse(const Outcome& a, const Outcome& b) {
  if (b.wrong > 0 && a.wrong > kChangeFactor * b.wrong) return true;
  return a.worst_error && b.worst_error && *a.worst_error > kRoundingLuck &&
         *a.worst_error > kChangeFactor * *b.worst_error;
}

// The kinds before `value` are about the call and its memory, which no profile excuses.
bool fails_by_a_bound(const Outcome& outcome) {
  return outcome.fails() && outcome.kind >= Kind::value;
}

// Whether the very same results could get both outcomes.
bool profiles_could_explain(const Outcome& standard, const Outcome& strict) {
  if (standard.status == Status::inconclusive) return strict.passes() || fails_by_a_bound(strict);
  if (standard.passes()) return fails_by_a_bound(strict);
  return fails_by_a_bound(standard) && fails_by_a_bound(strict) && standard.kind != strict.kind;
}

std::optional<Change> classify_failures(const Outcome& before, const Outcome& after) {
  if (before.status != after.status) {
    return after.status == Status::known ? Change::now_known : Change::no_longer_known;
  }
  if (before.kind == after.kind) return std::nullopt;
  return after.kind < before.kind ? Change::graver_kind : Change::milder_kind;
}

std::string doubt_about(const StoredRun& before, const StoredRun& after, const DiffTotals& totals) {
  if (totals.common == 0) return "the runs have no case in common";
  if (totals.judged_in_both == 0) return "no case was judged in both runs";
  if (!after.is_finished()) {
    return fmt::format("{} has finished only {} of its {} cases", after.name(),
                       after.record.finished, after.record.cases);
  }
  if (before.record.profile == after.record.profile) return {};
  return fmt::format("the profiles differ, {} and then {}", before.record.profile,
                     after.record.profile);
}

}  // namespace

std::string_view to_string(Change change) { return change_names().name(change); }
Change parse_change(std::string_view text) { return change_names().parse(text); }

std::optional<Change> classify_change(const std::optional<Outcome>& before,
                                      const std::optional<Outcome>& after, Strictness strictness) {
  if (!after) return Change::missing;
  if (!before) return after->status == Status::fail ? Change::new_failure : Change::added;
  if ((strictness == Strictness::stricter && profiles_could_explain(*before, *after)) ||
      (strictness == Strictness::laxer && profiles_could_explain(*after, *before))) {
    return Change::profile;
  }
  if (before->fails() && after->fails()) {
    if (const auto change = classify_failures(*before, *after)) return change;
  } else if (after->fails()) {
    // A rule excuses a failure, but not the loss of a pass.
    const bool is_excused = after->status == Status::known && !before->passes();
    return is_excused ? Change::now_known : Change::new_failure;
  } else if (!after->passes()) {
    if (before->passes()) return Change::lost;
    return before->fails() ? std::optional(Change::hidden) : std::nullopt;
  } else if (!before->passes()) {
    return before->fails() ? Change::fixed : Change::gained;
  }
  // Errors are shares of a bound, and each profile has its own.
  if (strictness != Strictness::same) return std::nullopt;
  if (is_worse(*after, *before)) return Change::less_accurate;
  return is_worse(*before, *after) ? std::optional(Change::more_accurate) : std::nullopt;
}

std::set<Change> usual_regressions(const RunRecord& before, const RunRecord& after) {
  std::set regressions{Change::new_failure, Change::no_longer_known, Change::graver_kind};
  // Two backends differ in what they take, and neither has lost anything by that.
  if (before.backend == after.backend) regressions.insert(Change::lost);
  return regressions;
}

DiffTotals diff_runs(const StoredRun& before, const StoredRun& after,
                     const std::set<Change>& regressions,
                     const std::function<void(const Difference&)>& visit) {
  Strictness strictness = Strictness::same;
  if (before.record.profile != after.record.profile) {
    const bool is_strict = parse_profile(after.record.profile) == Profile::strict;
    strictness = is_strict ? Strictness::stricter : Strictness::laxer;
  }
  DiffTotals totals;
  const auto compare = [&](const std::string& line, const std::optional<Outcome>& old,
                           const std::optional<Outcome>& now) {
    const auto report = [&](std::optional<Change> change) {
      if (!change) return;
      const bool is_regression = regressions.contains(*change);
      totals.regressions += is_regression ? 1 : 0;
      visit({line, *change, is_regression, old, now});
    };
    report(classify_change(old, now, strictness));
    if (const auto slowdown = old && now ? slowdown_of(*old, *now) : std::nullopt) {
      ++totals.timed_in_both;
      totals.log_slowdown += std::log(*slowdown);
      report(classify_times(*old, *now, *slowdown));
    }
  };

  std::unordered_map<std::string, Outcome> unmatched;
  before.for_each_result(
      [&](const Result& result) { unmatched.emplace(result.line, outcome_of(result.verdict)); });
  after.for_each_result([&](const Result& result) {
    Outcome now = outcome_of(result.verdict);
    auto node = unmatched.extract(result.line);
    if (node.empty()) {
      compare(result.line, std::nullopt, std::move(now));
      return;
    }
    Outcome& old = node.mapped();
    ++totals.common;
    if ((old.passes() || old.fails()) && (now.passes() || now.fails())) ++totals.judged_in_both;
    compare(result.line, std::move(old), std::move(now));
  });
  if (!unmatched.empty()) {
    before.for_each_result([&](const Result& result) {
      if (!unmatched.contains(result.line)) return;
      compare(result.line, outcome_of(result.verdict), std::nullopt);
    });
  }
  totals.doubt = doubt_about(before, after, totals);
  if (totals.doubt.empty() && regressions.contains(Change::slower) && totals.timed_in_both == 0) {
    totals.doubt = "`bench` has timed no case in both runs with the same --buffers";
  }
  return totals;
}

}  // namespace opsweep
