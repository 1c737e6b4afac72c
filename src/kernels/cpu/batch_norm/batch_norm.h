#pragma once

#include "ops/signature.h"

namespace opsweep::cpu {

/// Throws Error, with the reason, if an operand of a batch norm call is tiled or sharded.
void check_batch_norm_placements(const Call& call);

/// Runs a valid call of any of the batch norm operators.
void run_batch_norm(const Call& call);

}  // namespace opsweep::cpu
