#include "workers/rank_blame.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "execute/call_verdicts.h"

namespace opsweep {
namespace {

template <class Predicate>
std::vector<int> ranks_where(const std::vector<RankReport>& reports, const Predicate& holds) {
  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(reports); ++rank) {
    if (holds(reports[rank])) ranks.push_back(rank);
  }
  return ranks;
}

std::string name_blamed(const std::vector<int>& ranks) {
  return fmt::format("rank{} {}", ranks.size() == 1 ? "" : "s", fmt::join(ranks, ", "));
}

// The least is the cause. An overrun may end in a death. A death makes the others raise, and their
// errors may be read first; it makes MPI end them too, but with an exit status. Otherwise the
// earliest is the cause.
auto order_of_causes(const RankReport& report) {
  const Verdict& verdict = report.verdict.value();
  return std::tuple(verdict.kind != Kind::overrun, verdict.kind != Kind::crash,
                    verdict.status != Status::fail,
                    has_results(verdict) ? verdict.kind : std::nullopt, report.arrival,
                    verdict.exit_status.has_value());
}

}  // namespace

bool was_judged(const Verdict& verdict) {
  return verdict.status == Status::pass || (verdict.elements > 0 && verdict.other_kinds.empty());
}

Blame blame_early_end(const std::vector<RankReport>& reports) {
  const std::vector<int> early = ranks_where(
      reports, [](const RankReport& each) { return each.verdict && !was_judged(*each.verdict); });
  const RankReport& cause = reports[std::ranges::min(
      early, {}, [&](int rank) { return order_of_causes(reports[rank]); })];
  Blame blame{cause.verdict.value(), ranks_where(reports, [&](const RankReport& each) {
                return each.verdict && each.verdict->reason == cause.verdict->reason;
              })};
  // After a call without results, the other ranks' failures only follow from it.
  for (const RankReport& other : reports) {
    if (&other == &cause || !other.verdict || !has_results(*other.verdict)) continue;
    if (has_results(blame.verdict)) blame.verdict = combine(blame.verdict, *other.verdict);
  }
  std::string& reason = blame.verdict.reason;
  if (cause.has_ended) {
    reason = fmt::format("{}{} {}", blame.ranks.size() == 1 ? "" : "each of ",
                         name_blamed(blame.ranks), reason);
  } else if (blame.ranks.size() < reports.size()) {
    reason = fmt::format("{}: {}", name_blamed(blame.ranks), reason);
  }
  return blame;
}

Blame blame_timeout(const std::vector<RankReport>& reports, double seconds) {
  const auto timeout = [&](std::vector<int> ranks, std::string_view from, std::string_view why) {
    const std::string reason = fmt::format("no result{} within {} s{}", from, seconds, why);
    return Blame{Verdict::failure(Kind::timeout, reason), std::move(ranks)};
  };
  const std::vector<int> astray = ranks_where(
      reports, [](const RankReport& each) { return each.is_working && !each.is_in_transport; });
  if (!astray.empty()) return timeout(astray, " from " + name_blamed(astray), "");
  const std::vector<int> gone =
      ranks_where(reports, [](const RankReport& each) { return !each.is_working; });
  if (!gone.empty()) {
    return timeout(gone, "",
                   fmt::format(": {} returned, and left the others waiting", name_blamed(gone)));
  }
  return timeout(ranks_where(reports, [](const RankReport& /*each*/) { return true; }), "",
                 ": every rank waits for another, as when their calls do not match");
}

bool is_transport_frame(std::string_view frame) {
  // Libraries, and namespaces as they are mangled.
  constexpr std::array kMarks{"/libmpi.so", "/libnccl.so", "N4c10d", "N4gloo"};
  return std::ranges::any_of(
      kMarks, [&](const char* mark) { return frame.find(mark) != std::string_view::npos; });
}

}  // namespace opsweep
