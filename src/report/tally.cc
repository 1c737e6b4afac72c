#include "report/tally.h"

#include <fmt/format.h>

#include <algorithm>

#include "report/table.h"

namespace opsweep {
namespace {

constexpr std::size_t kReasonsCounted = 1000;
constexpr std::size_t kReasonsShown = 5;

// Rounded down, so that only a run without a failure shows 100%.
std::string pass_rate(std::int64_t passed, std::int64_t failed) {
  if (passed + failed == 0) return "-";
  const std::int64_t hundredths = 10'000 * passed / (passed + failed);
  return fmt::format("{}.{:02}%", hundredths / 100, hundredths % 100);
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
  const bool was_judged = verdict.status < Status::unsupported;
  any_judged_ |= was_judged;
  if (was_judged) return;
  const std::string reason = fmt::format("{}: {}", to_string(verdict.status), verdict.reason);
  if (reasons_.size() < kReasonsCounted || reasons_.contains(reason)) ++reasons_[reason];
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
  const auto add_row = [&](const std::string& name, const Counts& counts) {
    Row& row = rows.emplace_back(Row{name, std::to_string(counts.cases)});
    for (const Status status : shown) row.push_back(std::to_string(counts.count(status)));
    row.push_back(pass_rate(counts.count(Status::pass) + counts.count(Status::fixed),
                            counts.count(Status::fail) + counts.count(Status::known)));
    std::vector<std::string> kinds;
    kinds.reserve(counts.kinds.size());
    for (const auto& [kind, count] : counts.kinds) {
      kinds.push_back(fmt::format("{} {}", count, to_string(kind)));
    }
    row.push_back(fmt::format("{}", fmt::join(kinds, ", ")));
  };
  for (const auto& [op, counts] : by_op_) add_row(op, counts);
  if (by_op_.size() > 1) add_row("total", all_);
  return format_table(header, rows);
}

std::string Tally::summary() const {
  std::vector<std::pair<std::string, std::int64_t>> reasons(reasons_.begin(), reasons_.end());
  std::ranges::stable_sort(reasons, {}, [](const auto& reason) { return -reason.second; });
  reasons.resize(std::min(reasons.size(), kReasonsShown));
  std::string text = table() + (reasons.empty() ? "" : "\n");
  for (const auto& [reason, count] : reasons)
    text += fmt::format("{} {}\n", count, printable(reason));
  return text;
}

}  // namespace opsweep
