#pragma once

#include "kernels/cuda/runtime.h"
#include "ops/signature.h"

namespace opsweep::nccl {

/// One rank's part in any collective. NCCL only moves bytes: the sums are the native kernels'.
void run_native_collective(const Call& call, cudaStream_t stream);

}  // namespace opsweep::nccl
