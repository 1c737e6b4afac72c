#pragma once

#include "kernels/cuda/runtime.h"
#include "ops/call.h"

namespace opsweep::nccl {

/// Runs this rank's side of a collective. NCCL only moves bytes; opsweep's own CUDA kernels reduce.
void run_native_collective(const Call& call, cudaStream_t stream);

}  // namespace opsweep::nccl
