#pragma once

#include "opsweep/backend.h"

namespace opsweep {

/// The native kernels, behind the same interface as anyone's. A device is an instruction set.
const OpsweepBackend& cpu_backend();

}  // namespace opsweep
