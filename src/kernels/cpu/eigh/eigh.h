#pragma once

#include "ops/signature.h"

namespace opsweep::cpu {

/// Throws Error, with the reason, if an operand of an eigh call is tiled or sharded.
void check_eigh_placements(const Call& call);

/// Runs a valid call of eigh or eigvalsh.
void run_eigh(const Call& call);

}  // namespace opsweep::cpu
