#pragma once

#include "opsweep/tensor.h"

namespace opsweep {

/// Copies between a contiguous tensor and a tiled one of its shape and plain dtype, in either
/// direction. Padding is left as it is.
void retile(const Tensor& source, const Tensor& destination);

}  // namespace opsweep
