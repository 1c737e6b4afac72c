#pragma once

#include "graph/schedule.h"

namespace opsweep::graph {

/// Chooses a stage's tile, and sets its work and memory. Returns a member that should be stored
/// instead, if the tiles would otherwise be too large or would repeat much work.
std::optional<NodeId> choose_tile(const Model& model, Detail detail, Stage& stage);

}  // namespace opsweep::graph
