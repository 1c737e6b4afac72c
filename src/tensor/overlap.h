#pragma once

#include "opsweep/tensor.h"

namespace opsweep {

/// Whether some byte belongs to an element of both tensors, which must be strided. Views may
/// interleave, as two columns of one matrix do. The general problem is hard, so for strides that no
/// slicing of one array gives, the answer may be a cautious yes.
bool elements_overlap(const Tensor& a, const Tensor& b);

}  // namespace opsweep
