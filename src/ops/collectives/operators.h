#pragma once

#include <vector>

#include "ops/collectives/collective.h"
#include "ops/operator.h"

namespace opsweep::collectives {

void add_operators(OperatorList& list);

std::vector<DefaultSuite> default_sweep(Operation operation);

}  // namespace opsweep::collectives
