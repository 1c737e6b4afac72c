#pragma once

#include "ops/call.h"

namespace opsweep::cpu {

/// Runs a valid call of eigh or eigvalsh.
void run_eigh(const Call& call);

}  // namespace opsweep::cpu
