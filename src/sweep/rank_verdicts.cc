#include "sweep/rank_verdicts.h"

#include <algorithm>

#include "evidence/gather.h"
#include "ops/collectives/compare.h"
#include "ops/collectives/signatures.h"

namespace opsweep {

Verdict join_ranks(const Case& subject, const std::vector<Verdict>& ranks) {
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
  for (const Verdict& rank : ranks) {
    if (rank.call_seconds <= verdict.call_seconds) continue;
    verdict.call_seconds = rank.call_seconds;
    verdict.timing = rank.timing;
  }
  if (verdict.wrong == 0) return verdict;
  std::vector<RankEvidence> evidence;
  evidence.reserve(ranks.size());
  for (const Verdict& rank : ranks) {
    evidence.push_back({rank.wrong, rank.elements - rank.wrong - rank.skipped, rank.evidence});
  }
  verdict.evidence = join_evidence(evidence);
  return verdict;
}

}  // namespace opsweep
