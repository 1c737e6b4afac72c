#pragma once

#include <vector>

#include "ops/call.h"
#include "ops/collectives/collective.h"

namespace opsweep::collectives {

/// In the order of Operation.
const std::vector<Signature>& signatures();

/// Adds the defaults that depend on the mesh or on the shape of x, and spells out patterns.
void settle(Operation operation, const Shape& shape, Attributes& values);

/// For a signature that is a collective's.
Operation operation_of(const Signature& signature);

}  // namespace opsweep::collectives
