#pragma once

#include "kernels/cuda/runtime.h"
#include "ops/call.h"

namespace opsweep::cuda {

/// For a call that has been checked.
void run_elementwise(const Call& call, cudaStream_t stream);

/// Copies f32, f16, bf16 or block floats to any such dtype and placement, by way of f32.
void convert(const Tensor& source, const Tensor& destination, cudaStream_t stream);

}  // namespace opsweep::cuda
