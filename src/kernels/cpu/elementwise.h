#pragma once

#include "ops/call.h"

namespace opsweep::cpu {

/// Runs a valid call block by block, for operands of any placement. Throws Error if the operator
/// has no kernel.
void run_elementwise(const Call& call);

}  // namespace opsweep::cpu
