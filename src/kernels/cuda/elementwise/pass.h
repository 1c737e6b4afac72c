#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "kernels/cuda/storage.h"

/// One elementwise launch, as the host lays it out. A thread takes a strip of eight elements of
/// every operand, which is 16 bytes of a 16-bit type.
namespace opsweep::cuda {

inline constexpr int kStripLength = 8;
inline constexpr int kMaxInputs = 4;
inline constexpr int kMaxOutputs = 3;

/// The order of the strips: that of a tiled tensor's memory, or else row-major.
struct Walk {
  std::int64_t size = 0;
  std::int64_t strips = 0;
  /// Strips below this number hold eight elements each.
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
  /// One aligned buffer in the walk's own order, and not of block floats.
  linear,
  /// Tiles of the call's own shape.
  tiles,
  /// Anything else.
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
  /// Where these are set, a kernel that `keeps_wide` stores its results unrounded, by position.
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

/// `numbers` are as Signature::numbers_of gives them, and must go to `launch` too. That is null if
/// there is no kernel of that name.
StripKernel find_strip_kernel(std::string_view op, std::span<const double> numbers);

}  // namespace opsweep::cuda
