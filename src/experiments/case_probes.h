#pragma once

#include "experiments/laboratory.h"

namespace opsweep::experiments {

/// Tests the terms of a cause that are about whole cases. It simplifies a failing case, and then
/// changes one thing at a time in that and in the nearest passing case.
void probe_case(Laboratory& laboratory, Case failing, const Cause& cause);

}  // namespace opsweep::experiments
