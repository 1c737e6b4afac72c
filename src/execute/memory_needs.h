#pragma once

#include "case/case.h"

namespace opsweep {

/// About how many bytes it takes to run and judge a valid case. The ranks of a mesh all count,
/// since they share this machine.
double bytes_needed(const Case& subject);

bool has_sparse_operand(const Case& subject);

}  // namespace opsweep
