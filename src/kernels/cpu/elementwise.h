#pragma once

#include "ops/signature.h"

namespace opsweep::cpu {

/// Runs a valid call block by block, wherever its operands lie. Throws Error if the operator has no
/// kernel.
void run_elementwise(const Call& call);

}  // namespace opsweep::cpu
