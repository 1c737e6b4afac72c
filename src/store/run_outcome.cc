#include "store/run_outcome.h"

#include <fmt/format.h>

#include <algorithm>

namespace opsweep {
namespace {

constexpr std::size_t kReasonsOfEachOperator = 32;

int reason_order(const Verdict& verdict) {
  if (verdict.status == Status::inconclusive) return 0;
  if (verdict.status == Status::invalid) return 2;
  return verdict.lacks.empty() || verdict.lacks == kLacksOperator ? 1 : 3;
}

}  // namespace

void note_requirement(const Plan& plan, const BackendInfo& backend, Result& result) {
  Verdict& verdict = result.verdict;
  // A plug-in does not list its operators. It has those of which it takes on a case.
  const bool has_run =
      is_judged(verdict.status) || verdict.elements > 0 || verdict.lacks == kLacksMemory;
  verdict.is_required = (!is_judged(verdict.status) || verdict.is_empty || verdict.is_single) &&
                        (has_run || plan.names(result.op()) || backend.lists(result.op()));
}

void RunOutcome::add(const Result& result) {
  const Verdict& verdict = result.verdict;
  OperatorCounts& counts = by_op_[std::string(result.op())];
  counts.is_required |= verdict.is_required;
  counts.is_absent |= verdict.lacks == kLacksOperator;
  has_failures_ |= verdict.status == Status::fail;
  if (is_judged(verdict.status)) {
    has_judged_ = true;
    ++(verdict.is_empty ? counts.empty : counts.judged);
    counts.has_judged_larger |= !verdict.is_empty && !verdict.is_single;
    return;
  }
  counts.has_declined_larger |= is_declined(verdict) && !verdict.is_single;
  counts.inconclusive += verdict.status == Status::inconclusive ? 1 : 0;
  ++counts.reasons[{reason_order(verdict), verdict.reason}];
  if (counts.reasons.size() > kReasonsOfEachOperator) {
    counts.reasons.erase(std::prev(counts.reasons.end()));
  }
}

std::string RunOutcome::OperatorCounts::main_reason() const {
  if (reasons.empty()) return "its cases are all empty";
  const auto order = [](const auto& each) { return std::pair(each.first.first, -each.second); };
  return std::ranges::min_element(reasons, {}, order)->first.second;
}

std::vector<Unjudged> RunOutcome::unjudged() const {
  std::vector<Unjudged> found;
  for (const auto& [op, counts] : by_op_) {
    if (!counts.is_required || (is_part_ && !counts.is_absent)) continue;
    if (counts.judged == 0) {
      found.push_back(
          {op, fmt::format("no {}case of {} was judged: {}", counts.empty > 0 ? "non-empty " : "",
                           op, counts.main_reason())});
    } else if (counts.has_declined_larger && !counts.has_judged_larger) {
      found.push_back({op, fmt::format("no case of {} with more than one element was judged: {}",
                                       op, counts.main_reason())});
    } else if (counts.inconclusive > counts.judged) {
      found.push_back(
          {op, fmt::format("{} cases of {} are inconclusive, and only {} judged: {}",
                           counts.inconclusive, op, counts.judged, counts.main_reason())});
    }
  }
  if (!has_judged_ && !(is_part_ && by_op_.empty())) {
    found.insert(found.begin(), {"", "no case could run and be judged"});
  }
  return found;
}

}  // namespace opsweep
