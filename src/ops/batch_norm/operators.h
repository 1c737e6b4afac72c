#pragma once

#include <vector>

#include "ops/batch_norm/signatures.h"
#include "ops/operator.h"

namespace opsweep::batch_norm {

void add_operators(OperatorList& list);

std::vector<DefaultSuite> default_sweep(Direction direction);
Comparison compare(const Call& call, const Criteria& criteria);

}  // namespace opsweep::batch_norm
