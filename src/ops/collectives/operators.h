#pragma once

#include <vector>

#include "ops/collectives/collective.h"
#include "ops/operator.h"

namespace opsweep::collectives {

void add_operators(OperatorList& list);

std::vector<DefaultSuite> default_sweep(Operation operation);
/// For the call of one rank.
void expect(const Call& call, Judge& judge);

}  // namespace opsweep::collectives
