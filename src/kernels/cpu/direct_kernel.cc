#include "kernels/cpu/direct_kernel.h"

#include <algorithm>
#include <functional>

namespace opsweep::cpu {

std::optional<DirectKernel> DirectKernel::of(const BlockMaths& maths,
                                             std::span<const Tensor* const> tensors,
                                             const Scalars& scalars) {
  if (!maths.fast()) return std::nullopt;
  const DType dtype = (*std::ranges::find_if(tensors, std::identity()))->dtype();
  DirectKernel kernel{maths.fast()->on(dtype), element_bits(dtype) / 8};
  if (kernel.run == nullptr) return std::nullopt;
  std::size_t bytes = 0;
  for (const Tensor* tensor : tensors) {
    if (tensor == nullptr) continue;
    if (tensor->dtype() != dtype) return std::nullopt;
    bytes += storage_bytes(dtype, tensor->size());
  }
  kernel.streams = bytes >= kStreamedBytes;
  for (std::size_t i = 0; i < kMaxInputs; ++i) {
    if (scalars[i] && !kernel.scalars[i].hold(*scalars[i], dtype)) return std::nullopt;
  }
  return kernel;
}

}  // namespace opsweep::cpu
