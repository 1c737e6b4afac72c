#pragma once

#include <memory>
#include <span>

#include "evidence/evidence.h"
#include "judge/comparison.h"
#include "ops/registry.h"

namespace opsweep {

/// Judges a failed call again, element by element, and says what its errors have in common. Null
/// if it is too large for that. The call of a collective must be that of one rank. Its results
/// may turn out to be those of one of `operators`.
std::shared_ptr<const Evidence> gather_evidence(const Operator& op, const Call& call,
                                                const Criteria& criteria,
                                                const Registry& operators);

/// One rank of a collective. It need have evidence only if no rank has more wrong elements.
struct RankEvidence {
  std::int64_t wrong = 0;
  std::int64_t right = 0;
  std::shared_ptr<const Evidence> evidence;
};

/// That of the rank with the most wrong elements, and which ranks are wrong. Null if none has any.
std::shared_ptr<const Evidence> join_evidence(std::span<const RankEvidence> ranks);

}  // namespace opsweep
