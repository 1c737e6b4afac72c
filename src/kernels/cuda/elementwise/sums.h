#pragma once

#include "kernels/cuda/runtime.h"
#include "opsweep/shape.h"

namespace opsweep::cuda {

/// Sums row-major terms of shape `whole` over the dimensions along which `own` broadcasts to it.
/// Real is float or double. The sums are taken in double, in an order that the shapes alone decide.
template <class Real>
void sum_to_shape(const Real* terms, const Shape& whole, const Shape& own, float* sums,
                  cudaStream_t stream);

}  // namespace opsweep::cuda
