#pragma once

#include "ops/call.h"

namespace opsweep::cpu {

/// Runs a validated collective for every rank of the mesh. Ranks without an output are skipped.
void run_collective(const Call& call);

}  // namespace opsweep::cpu
