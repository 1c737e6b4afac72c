#pragma once

#include <vector>

#include "ops/collectives/collective.h"
#include "ops/operator.h"

namespace opsweep::collectives {

void add_operators(OperatorList& list);

SweepSpace sweep_space(Operation operation);
/// For the call of one rank.
void expect(const Call& call, Judge& judge);

}  // namespace opsweep::collectives
