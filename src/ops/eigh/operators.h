#pragma once

#include "ops/operator.h"

namespace opsweep::eigh {

/// eigh and eigvalsh.
void add_operators(OperatorList& list);

}  // namespace opsweep::eigh
