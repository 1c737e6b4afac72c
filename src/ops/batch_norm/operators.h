#pragma once

#include <vector>

#include "ops/batch_norm/signatures.h"
#include "ops/operator.h"

namespace opsweep::batch_norm {

void add_operators(OperatorList& list);

SweepSpace sweep_space(Direction direction);
void expect(const Call& call, Judge& judge);

}  // namespace opsweep::batch_norm
