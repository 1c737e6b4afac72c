#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "kernels/cuda/storage.h"

/// The plan of one elementwise launch. Each thread takes a strip of eight elements of every
/// operand, which is 16 bytes of a 16-bit type.
namespace opsweep::cuda {

inline constexpr int kStripLength = 8;
inline constexpr int kMaxInputs = 4;
inline constexpr int kMaxOutputs = 3;

/// The iteration order of the strips: memory order for a tiled tensor, and otherwise row-major.
struct Walk {
  std::int64_t size = 0;
  std::int64_t strips = 0;
  /// Strips with an index below this are full: they have no padding and no tail.
  std::int64_t whole_strips = 0;
  bool is_tiled = false;
  // For tiles.
  std::int64_t height = 0;
  std::int64_t width = 0;
  Divisor padded_height;
  Divisor tiles_across;
};

enum class Access : std::uint8_t {
  none,
  constant,
  /// One aligned buffer, contiguous in the iteration order. Not a block float.
  linear,
  /// Tiled, with the call's full shape.
  tiles,
  /// Any other layout. Addresses are computed from each element's position.
  located,
};

struct Operand {
  Access access = Access::none;
  float constant = 0;
  Storage storage;
};

struct Pass {
  Walk walk;
  std::array<Operand, kMaxInputs> inputs;
  std::array<Operand, kMaxOutputs> outputs;
  /// If these are set, a kernel with `keeps_wide` stores its unrounded f64 results here, in
  /// row-major order.
  std::array<double*, kMaxOutputs> wide{};
  bool keeps_wide = false;
  /// Set if every operand that is used is `linear` and of this one floating type.
  std::optional<DType> dense_type;
};

struct StripKernel {
  void (*launch)(const Pass&, std::span<const double> numbers, cudaStream_t) = nullptr;
  /// A bit for each input that the maths uses.
  unsigned reads = 0;
  bool keeps_wide = false;
};

/// `numbers` are as Signature::numbers_of gives them, and must also be passed to `launch`. `launch`
/// is null if there is no kernel of that name.
StripKernel find_strip_kernel(std::string_view op, std::span<const double> numbers);

}  // namespace opsweep::cuda
