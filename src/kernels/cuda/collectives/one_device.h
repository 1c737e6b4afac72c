#pragma once

#include "kernels/cuda/runtime.h"
#include "ops/call.h"

namespace opsweep::cuda {

/// Runs a validated collective on one device. The call holds the operands of every rank.
void run_collective(const Call& call, cudaStream_t stream);

}  // namespace opsweep::cuda
