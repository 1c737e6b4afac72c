#pragma once

#include "kernels/cuda/runtime.h"
#include "ops/signature.h"

namespace opsweep::cuda {

/// For a call that has been checked.
void run_batch_norm(const Call& call, cudaStream_t stream);

}  // namespace opsweep::cuda
