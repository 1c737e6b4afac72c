#pragma once

#include "ops/signature.h"

namespace opsweep::cpu {

/// Runs a collective for the whole mesh. The call has been checked. A rank without an output gets
/// none.
void run_collective(const Call& call);

}  // namespace opsweep::cpu
