#pragma once

#include "ops/signature.h"

namespace opsweep::cpu {

/// Runs a valid call of eigh or eigvalsh.
void run_eigh(const Call& call);

}  // namespace opsweep::cpu
