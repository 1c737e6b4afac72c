#include "execute/rank_verdicts.h"

#include <algorithm>

#include "evidence/gather.h"
#include "ops/ranks.h"

namespace opsweep {

Verdict join_ranks(const Case& subject, const std::vector<Verdict>& ranks) {
  Verdict verdict{join_ranks(*subject.op, subject.problem, {ranks.begin(), ranks.end()})};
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
