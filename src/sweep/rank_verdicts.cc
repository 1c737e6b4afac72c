#include "sweep/rank_verdicts.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "evidence/gather.h"
#include "ops/collectives/compare.h"
#include "ops/collectives/signatures.h"
#include "sweep/rank_blame.h"

namespace opsweep {
namespace {

Verdict gravest_unjudged(const std::vector<Verdict>& ranks) {
  const auto gravest = std::ranges::min_element(ranks, {}, [](const Verdict& rank) {
    return std::tuple(was_judged(rank), !rank.kind, rank.kind);
  });
  Verdict verdict = *gravest;
  const auto is_alike = [&](const Verdict& rank) { return rank.reason == verdict.reason; };
  const std::string name = fmt::format("rank {}", gravest - ranks.begin());
  if (!std::ranges::all_of(ranks, is_alike) && verdict.reason.find(name) == std::string::npos) {
    verdict.reason = fmt::format("{}: {}", name, verdict.reason);
  }
  return verdict;
}

Verdict join_judged(const Case& subject, const std::vector<Verdict>& ranks) {
  std::vector<collectives::RankComparison> comparisons;
  comparisons.reserve(ranks.size());
  for (const Verdict& rank : ranks) {
    comparisons.push_back({static_cast<const Comparison&>(rank), rank.digest});
  }
  const collectives::Collective collective(collectives::operation_of(subject.op->signature()),
                                           subject.inputs.at(0).value().geometry.shape(),
                                           subject.attributes);
  Verdict verdict{collectives::join(collective, comparisons)};
  if (!verdict.reason.empty()) verdict.status = verdict.kind ? Status::fail : Status::inconclusive;
  if (verdict.wrong == 0) return verdict;
  verdict.output = ranks.at(verdict.worst.at(0).rank.value()).output;
  std::vector<RankEvidence> evidence;
  evidence.reserve(ranks.size());
  for (const Verdict& rank : ranks) {
    evidence.push_back({rank.wrong, rank.elements - rank.wrong - rank.skipped, rank.evidence});
  }
  verdict.evidence = join_evidence(evidence);
  return verdict;
}

}  // namespace

Verdict join_ranks(const Case& subject, const std::vector<Verdict>& ranks) {
  Verdict verdict = std::ranges::all_of(ranks, was_judged) ? join_judged(subject, ranks)
                                                           : gravest_unjudged(ranks);
  for (const Verdict& rank : ranks) {
    verdict.seconds = std::max(verdict.seconds, rank.seconds);
    verdict.call_seconds = std::max(verdict.call_seconds, rank.call_seconds);
  }
  return verdict;
}

}  // namespace opsweep
