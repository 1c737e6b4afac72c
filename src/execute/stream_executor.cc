// The Executor's course for `input=exhaustive`: many calls, and one verdict.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <tuple>

#include "execute/executor.h"

namespace opsweep {
namespace {

// The least is the call that stands for the case.
auto order_of_calls(const Verdict& verdict) {
  return std::tuple(!verdict.kind, verdict.kind, verdict.status != Status::pass,
                    -verdict.worst_error.value_or(0));
}

Verdict naming_its_call(Verdict verdict, const CallRange& calls) {
  if (verdict.status == Status::fail) {
    verdict.slice = Slice{calls.first + 1, calls.total}.to_string();
    verdict.reason += fmt::format(" (in {}={})", kSliceKey, verdict.slice);
  }
  return verdict;
}

}  // namespace

Verdict Executor::run_stream(const Case& subject, const Call& call, const CaseOptions& options,
                             bool diagnoses) {
  const CaseOptions brief{options.profile};
  Case one = subject;
  CallRange chosen_call;
  std::optional<Verdict> chosen;
  Comparison all;
  // With the kinds of every call.
  Verdict combined;
  for (; one.calls.first < subject.calls.end; ++one.calls.first) {
    Verdict verdict = run_valid(one, call, brief, false);
    combined = combine(std::move(combined), naming_its_call(verdict, one.calls));
    // A call that gave no results may have damaged the buffers too.
    const bool has_ended = verdict.kind ? !has_results(verdict) : verdict.elements == 0;
    if (has_ended && (verdict.kind || !combined.kind)) return combined;
    if (has_ended) break;
    all.add_counts(verdict);
    if (!chosen || order_of_calls(verdict) < order_of_calls(*chosen)) {
      chosen = std::move(verdict);
      chosen_call = one.calls;
    }
    if (hooks_.show_life) hooks_.show_life();
  }

  // Once more, for its evidence, its closest elements and its files.
  one.calls = chosen_call;
  Verdict again = run_valid(one, call, options, diagnoses);
  Verdict verdict = order_of_calls(again) <= order_of_calls(*chosen) ? std::move(again) : *chosen;
  verdict = naming_its_call(std::move(verdict), chosen_call);
  if (combined.kind) verdict = combine(std::move(verdict), std::move(combined));
  if (verdict.elements == 0) return verdict;
  std::tie(verdict.elements, verdict.wrong, verdict.skipped) =
      std::tie(all.elements, all.wrong, all.skipped);
  std::tie(verdict.worst_error, verdict.worst_ulps, verdict.pcc) =
      std::tie(all.worst_error, all.worst_ulps, all.pcc);
  verdict.wrong_errors = all.wrong_errors;
  return verdict;
}

}  // namespace opsweep
