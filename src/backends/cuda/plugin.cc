// The backend `cuda`.

#include "backends/cuda/cuda_backend.h"

const OpsweepBackend* opsweep_backend() { return &opsweep::cuda::backend(); }
