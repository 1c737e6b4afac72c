#pragma once

#include <vector>

#include "ops/operator.h"

/// Each rank of a mesh is judged by itself and the results are joined, so that a verdict does not
/// depend on how many processes held the mesh.
namespace opsweep {

/// Judges each rank that the call holds. The criteria have every rank's input.
std::vector<Comparison> compare_ranks(const Operator& op, const Problem& problem, const Call& call,
                                      const Criteria& criteria);

/// The comparison of the whole call, from one for each rank.
Comparison join_ranks(const Operator& op, const Problem& problem,
                      const std::vector<Comparison>& ranks);

}  // namespace opsweep
