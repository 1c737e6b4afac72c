#pragma once

#include <vector>

#include "ops/operator.h"

namespace opsweep::eigh {

/// eigh and eigvalsh.
void add_operators(OperatorList& list);

std::vector<DefaultSuite> default_sweep(bool with_vectors);
Comparison compare(const Call& call, const Criteria& criteria);

}  // namespace opsweep::eigh
