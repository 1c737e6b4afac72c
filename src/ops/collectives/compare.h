#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ops/collectives/collective.h"
#include "ops/collectives/rank_inputs.h"
#include "ops/comparison.h"

/// The judge. Each rank is judged by itself and the results are joined, so that a verdict does not
/// depend on how many processes held the mesh.
namespace opsweep::collectives {

struct RankComparison : Comparison {
  /// Of y's values, where several results are right but ranks must have the same one.
  std::optional<std::uint64_t> digest;
};

/// One rank's part of a call that holds them all.
Call call_of_rank(const Call& call, std::int64_t rank);

/// Judges the y of `call.rank`.
RankComparison compare_rank(const Call& call, const Criteria& criteria, const MeshInputs& inputs);

/// Judges each rank of a call that holds them all. A survey in the criteria is left alone.
std::vector<RankComparison> compare_ranks(const Call& call, const Criteria& criteria,
                                          const MeshInputs& inputs);

/// The comparison of the whole call, from one for each rank.
Comparison join(const Collective& collective, const std::vector<RankComparison>& ranks);

}  // namespace opsweep::collectives
