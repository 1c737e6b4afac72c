#include "report/diff_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "evidence/json_numbers.h"
#include "report/table.h"
#include "report/timing_text.h"

namespace opsweep {
namespace {

constexpr std::size_t kDiffExamplesShown = 3;

std::string_view meaning_of(Change change) {
  switch (change) {
    case Change::new_failure: return "failing now, and not before";
    case Change::no_longer_known: return "failing as before, but covered by no rule now";
    case Change::graver_kind: return "failing in a graver way";
    case Change::lost: return "passing before, and not judged now";
    case Change::less_accurate: return "with over twice the error, or twice the wrong elements";
    case Change::slower: return "slower by more than a tenth, beyond the spread";
    case Change::profile: return "with a change that the profiles alone could explain";
    case Change::hidden: return "failing before, and not judged now, which is no fix";
    case Change::missing: return "only in the old run";
    case Change::milder_kind: return "failing in a milder way";
    case Change::now_known: return "failing, and covered by a rule now";
    case Change::fixed: return "failing before, and passing now";
    case Change::gained: return "not judged before, and passing now";
    case Change::more_accurate: return "with under half the error, or half the wrong elements";
    case Change::faster: return "faster by more than a tenth, beyond the spread";
    case Change::added: return "only in the new run";
  }
  return {};
}

nlohmann::ordered_json outcome_to_json(const std::optional<Outcome>& outcome) {
  if (!outcome) return nullptr;
  nlohmann::ordered_json object{{"status", to_string(outcome->status)}};
  if (outcome->kind) object["kind"] = to_string(*outcome->kind);
  if (!outcome->reason.empty()) object["reason"] = outcome->reason;
  if (outcome->wrong > 0) object["wrong"] = outcome->wrong;
  if (outcome->worst_error) object["worst_error"] = real_to_json(*outcome->worst_error);
  if (outcome->call_seconds) object["call_seconds"] = *outcome->call_seconds;
  return object;
}

std::string describe_outcome(const std::optional<Outcome>& outcome) {
  if (!outcome) return "not run";
  std::vector<std::string> details;
  if (outcome->kind) details.emplace_back(to_string(*outcome->kind));
  if (outcome->wrong > 0) details.push_back(fmt::format("{} wrong", outcome->wrong));
  if (outcome->worst_error) details.push_back(fmt::format("error {:.3g}", *outcome->worst_error));
  if (outcome->call_seconds) details.push_back(format_seconds(*outcome->call_seconds));
  if (details.empty()) return std::string(to_string(outcome->status));
  return fmt::format("{} ({})", to_string(outcome->status), fmt::join(details, ", "));
}

double size_of_change(const Difference& difference) {
  if (difference.change == Change::slower || difference.change == Change::faster) {
    return std::abs(std::log(*difference.after->call_seconds / *difference.before->call_seconds));
  }
  if (difference.change != Change::less_accurate && difference.change != Change::more_accurate) {
    return 0;
  }
  const double old = difference.before->worst_error.value_or(0);
  const double now = difference.after->worst_error.value_or(0);
  return old == now ? 0 : std::abs(now - old);
}

std::string describe_side(const StoredRun& run) {
  const RunRecord& record = run.record;
  std::string cases = fmt::format("{} cases", record.cases);
  if (!run.is_finished()) cases = fmt::format("only {} of {}", record.finished, cases);
  if (record.part.count > 1) cases += fmt::format(" (part {})", record.part.to_string());
  return printable(fmt::format("{}: {} on {} {}, {} profile", run.name(), cases, record.backend,
                               record.backend_version, record.profile));
}

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace

nlohmann::ordered_json to_json(const Difference& difference) {
  return {{"case", difference.line},
          {"op", operator_of(difference.line)},
          {"change", to_string(difference.change)},
          {"regression", difference.is_regression},
          {"old", outcome_to_json(difference.before)},
          {"new", outcome_to_json(difference.after)}};
}

void DiffSummary::add(const Difference& difference) {
  Group& group = groups_[difference.change];
  const std::string op(operator_of(difference.line));
  ++group.count;
  ++group.by_op[op];
  Difference& example = group.examples.try_emplace(op, difference).first->second;
  if (size_of_change(difference) > size_of_change(example)) example = difference;
}

std::string DiffSummary::describe(Change change, const Group& group) {
  std::vector<std::pair<std::string, std::int64_t>> ops(group.by_op.begin(), group.by_op.end());
  std::ranges::stable_sort(ops, {}, [](const auto& op) { return -op.second; });
  std::vector<std::string> counts;
  counts.reserve(ops.size());
  for (const auto& [op, count] : ops) counts.push_back(fmt::format("{} {}", count, printable(op)));
  std::string text =
      fmt::format("{}{}: {} {}\n  {}\n", to_string(change),
                  group.examples.begin()->second.is_regression ? " (a regression)" : "",
                  counted(group.count, "case"), meaning_of(change), fmt::join(counts, ", "));
  if (change == Change::added || change == Change::missing) return text;
  ops.resize(std::min(ops.size(), kDiffExamplesShown));
  for (const auto& [op, count] : ops) {
    const Difference& example = group.examples.at(op);
    text += fmt::format("  {}\n    {} -> {}\n", printable(example.line),
                        describe_outcome(example.before), describe_outcome(example.after));
    const std::string& reason = example.after->reason;
    if (!reason.empty()) text += fmt::format("    {}\n", printable(reason, "    "));
  }
  return text;
}

std::string DiffSummary::text(const StoredRun& before, const StoredRun& after,
                              const DiffTotals& totals) const {
  std::string text = fmt::format("Old: {}\nNew: {}\n", describe_side(before), describe_side(after));
  for (const auto& [change, group] : groups_) text += '\n' + describe(change, group);
  if (totals.timed_in_both > 0) {
    text +=
        fmt::format("\nOver {} timed in both, a call takes {:#.3g} times as long (geometric mean).",
                    counted(totals.timed_in_both, "case"),
                    std::exp(totals.log_slowdown / static_cast<double>(totals.timed_in_both)));
  }
  text += fmt::format("\n{} in common, {} judged in both", counted(totals.common, "case"),
                      totals.judged_in_both);
  if (totals.regressions > 0)
    return text + "; " + counted(totals.regressions, "regression") + ".\n";
  return text + (totals.doubt.empty() ? "; no regressions.\n" : ".\n");
}

}  // namespace opsweep
