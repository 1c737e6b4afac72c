#pragma once

#include "kernels/cuda/runtime.h"
#include "ops/call.h"

namespace opsweep::cuda {

/// Runs a validated call of any of the batch norm operators.
void run_batch_norm(const Call& call, cudaStream_t stream);

}  // namespace opsweep::cuda
