#pragma once

#include <vector>

#include "ops/collectives/collective.h"
#include "ops/signature.h"

namespace opsweep::collectives {

/// In the order of Operation.
const std::vector<Signature>& signatures();

/// For a signature that is a collective's.
Operation operation_of(const Signature& signature);

}  // namespace opsweep::collectives
