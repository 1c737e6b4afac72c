#pragma once

#include <array>
#include <optional>
#include <span>

#include "kernels/cpu/block_iterator.h"
#include "kernels/cpu/block_maths.h"

namespace opsweep::cpu {

using Scalars = std::array<std::optional<float>, kMaxInputs>;

/// A fast path that loads and stores the operands in their own dtype.
struct DirectKernel {
  /// Nothing unless the tensors share a dtype that holds the scalars exactly. Null ones are
  /// ignored.
  static std::optional<DirectKernel> of(const BlockMaths& maths,
                                        std::span<const Tensor* const> tensors,
                                        const Scalars& scalars);

  FastKernel::Run run = nullptr;
  /// The bytes of an element.
  std::int64_t width = 0;
  /// Whether the outputs bypass the caches.
  bool streams = false;
  std::array<Copies, kMaxInputs> scalars{};
};

}  // namespace opsweep::cpu
