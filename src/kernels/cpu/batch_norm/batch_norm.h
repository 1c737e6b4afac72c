#pragma once

#include "ops/call.h"

namespace opsweep::cpu {

/// Runs a valid call of any of the batch norm operators.
void run_batch_norm(const Call& call);

}  // namespace opsweep::cpu
