#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "ops/signature.h"

namespace opsweep::cpu {

inline constexpr std::size_t kMaxInputs = 4;
inline constexpr std::size_t kMaxOutputs = 3;
/// Counts are multiples of this, the most lanes of any instruction set.
inline constexpr std::int64_t kLaneMultiple = 16;

struct BlockPointers {
  std::array<const float*, kMaxInputs> inputs{};
  std::array<float*, kMaxOutputs> outputs{};
};

/// One operator's maths over plain floats. It knows nothing of dtypes or placements.
struct BlockKernel {
  std::function<void(const BlockPointers&, std::int64_t count)> run;
  /// For each input, whether the maths uses it.
  std::span<const bool> reads;
};

/// For the instruction set in use. `run` is empty if there is no kernel of that name.
BlockKernel make_block_kernel(std::string_view op, const Attributes& attributes);

/// Applies the kernel to a valid call, block by block, wherever the operands lie.
void run_elementwise(const BlockKernel& kernel, const Operands& inputs, const Operands& outputs);

}  // namespace opsweep::cpu
