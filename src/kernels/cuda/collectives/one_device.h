#pragma once

#include "kernels/cuda/runtime.h"
#include "ops/signature.h"

namespace opsweep::cuda {

/// For a checked call that has the operands of every rank.
void run_collective(const Call& call, cudaStream_t stream);

}  // namespace opsweep::cuda
