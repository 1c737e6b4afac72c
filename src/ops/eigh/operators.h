#pragma once

#include <vector>

#include "ops/operator.h"

namespace opsweep::eigh {

/// eigh and eigvalsh.
void add_operators(OperatorList& list);

SweepSpace sweep_space(bool with_vectors);
void expect(const Call& call, Judge& judge);

}  // namespace opsweep::eigh
