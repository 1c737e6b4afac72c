#pragma once

#include <any>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace opsweep::cpu {

inline constexpr std::size_t kMaxInputs = 4;
inline constexpr std::size_t kMaxOutputs = 3;
/// Element counts are multiples of this, the largest lane count of any instruction set.
inline constexpr std::int64_t kLaneMultiple = 16;

struct BlockPointers {
  std::array<const float*, kMaxInputs> inputs{};
  std::array<float*, kMaxOutputs> outputs{};
  /// If these are set, a kernel with `keeps_wide` also stores its unrounded f64 results here.
  std::array<double*, kMaxOutputs> wide{};
};

/// The attributes, as Signature::numbers_of gives them, and any constants precomputed from them.
struct Constants {
  std::vector<double> numbers;
  std::any prepared;
};

/// One operator's maths over plain floats. It knows nothing of dtypes or placements.
struct BlockKernel : Constants {
  void (*run)(const BlockKernel&, const BlockPointers&, std::int64_t count) = nullptr;
  /// A bit for each input that the maths uses.
  unsigned reads = 0;
  bool keeps_wide = false;
};

/// For the instruction set in use. `run` is null if there is no kernel of that name.
BlockKernel make_block_kernel(std::string_view op, std::vector<double> numbers);

}  // namespace opsweep::cpu
