#include "report/tally.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "report/table.h"

namespace opsweep {
namespace {

constexpr std::size_t kReasonsCounted = 1000;
constexpr std::size_t kReasonsShown = 5;
constexpr std::size_t kSizeLimitsShown = 5;

// Rounded down, so that only what has earned its pass shows 100%.
std::string pass_rate(std::int64_t passed, std::int64_t failed, bool is_unjudged) {
  if (failed == 0 && (passed == 0 || is_unjudged)) return "-";
  const std::int64_t hundredths = 10'000 * passed / (passed + failed);
  return fmt::format("{}.{:02}%", hundredths / 100, hundredths % 100);
}

std::vector<std::pair<std::string, std::int64_t>> commonest_first(
    const std::map<std::string, std::int64_t>& counts) {
  std::vector<std::pair<std::string, std::int64_t>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, {}, [](const auto& each) { return -each.second; });
  return sorted;
}

}  // namespace

void Tally::Counts::add(const Verdict& verdict) {
  ++cases;
  ++statuses[verdict.status];
  if (verdict.status == Status::fail && verdict.kind) ++kinds[*verdict.kind];
}

std::int64_t Tally::Counts::count(Status status) const {
  return statuses.contains(status) ? statuses.at(status) : 0;
}

void Tally::add(const Result& result) {
  const Verdict& verdict = result.verdict;
  all_.add(verdict);
  by_op_[std::string(result.op())].add(verdict);
  outcome_.add(result);
  if (is_judged(verdict.status)) {
    ++judged_;
  } else if (verdict.status == Status::unsupported && !verdict.lacks.empty()) {
    ++unclaimed_[verdict.lacks == kLacksOperator ? "other operators" : verdict.lacks];
  } else {
    const std::string reason = fmt::format("{}: {}", to_string(verdict.status), verdict.reason);
    if (reasons_.size() < kReasonsCounted || reasons_.contains(reason)) ++reasons_[reason];
  }
}

std::int64_t Tally::failures_like(const Result& result) const {
  return by_op_.find(result.op())->second.kinds.at(result.verdict.kind.value());
}

std::string Tally::table() const {
  std::vector<Status> shown{Status::pass, Status::fail};
  for (const auto& [status, count] : all_.statuses) {
    if (status > Status::fail) shown.push_back(status);
  }
  Row header{"operator", "cases"};
  for (const Status status : shown) header.emplace_back(to_string(status));
  header.emplace_back("pass rate");
  if (!all_.kinds.empty()) header.emplace_back("failures");

  std::vector<Row> rows;
  const auto add_row = [&](const std::string& name, const Counts& counts, bool is_unjudged) {
    Row& row = rows.emplace_back(Row{name, std::to_string(counts.cases)});
    for (const Status status : shown) row.push_back(std::to_string(counts.count(status)));
    row.push_back(pass_rate(counts.count(Status::pass) + counts.count(Status::fixed),
                            counts.count(Status::fail) + counts.count(Status::known), is_unjudged));
    std::vector<std::string> kinds;
    kinds.reserve(counts.kinds.size());
    for (const auto& [kind, count] : counts.kinds) {
      kinds.push_back(fmt::format("{} {}", count, to_string(kind)));
    }
    row.push_back(fmt::format("{}", fmt::join(kinds, ", ")));
  };
  const std::vector<Unjudged> unjudged = outcome_.unjudged();
  for (const auto& [op, counts] : by_op_) {
    add_row(op, counts, std::ranges::count(unjudged, op, &Unjudged::op) > 0);
  }
  if (by_op_.size() > 1) add_row("total", all_, !unjudged.empty());
  return format_table(header, rows);
}

std::vector<std::string> Tally::coverage() const {
  std::vector<std::string> lines{fmt::format("{} of {} cases were judged.", judged_, total())};
  std::int64_t unclaimed = 0;
  Row abilities;
  for (const auto& [ability, count] : commonest_first(unclaimed_)) {
    unclaimed += count;
    abilities.push_back(fmt::format("{} ({})", ability, count));
  }
  if (unclaimed > 0) {
    lines.push_back(fmt::format("{} need features that the backend does not declare: {}", unclaimed,
                                fmt::join(abilities, ", ")));
  }
  std::int64_t others = total() - judged_ - unclaimed;
  const auto reasons = commonest_first(reasons_);
  for (const auto& [reason, count] :
       std::span(reasons).first(std::min(reasons.size(), kReasonsShown))) {
    others -= count;
    lines.push_back(fmt::format("{} {}", count, reason));
  }
  if (others > 0) lines.push_back(fmt::format("{} were not judged for other reasons", others));
  std::vector<std::string> limits = outcome_.size_limits();
  if (limits.size() > kSizeLimitsShown + 1) {
    limits[kSizeLimitsShown] = fmt::format("Nor were the largest cases of {} more operators.",
                                           limits.size() - kSizeLimitsShown);
    limits.resize(kSizeLimitsShown + 1);
  }
  lines.insert(lines.end(), limits.begin(), limits.end());
  return lines;
}

std::string Tally::summary() const {
  std::string text = table() + '\n';
  for (const std::string& line : coverage()) text += printable(line) + '\n';
  return text;
}

}  // namespace opsweep
