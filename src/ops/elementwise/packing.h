#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "judge/comparison.h"

namespace opsweep::elementwise {

/// The error that packing into a block float adds: see "Block floats" in docs/reference/judging.md.
class PackingError {
 public:
  /// Under the exponent 255, magnitudes from this one up stand for infinity and NaN.
  static constexpr double kInfinity = 0x1p128;

  /// `block_reach` is the largest magnitude of any accepted value in the block. It bounds the
  /// shared exponent, and so the step between the block's values. A `wiped` block holds an infinity
  /// or NaN, and so has the exponent 255.
  PackingError(const FloatFormat& format, Profile profile, double block_reach, bool wiped = false) {
    const double step = format.ulp(wiped ? kInfinity : std::min(block_reach, format.max_finite));
    // Short of a whole step, so that a value that the block holds exactly must be stored exactly.
    truncated_ = step * (1 - kHair);
    rounded_ = profile == Profile::strict ? step * (0.5 + kDiscarded) : truncated_;
    saturates_from_ = step * (2 / format.epsilon() - 0.5);
  }

  /// The error for an element whose accepted values have magnitudes up to `reach`.
  [[nodiscard]] double at(double reach) const {
    return reach >= saturates_from_ ? truncated_ : rounded_;
  }

 private:
  // Aligning a 24-bit significand discards less than 2^-17 of a step in bfp8, and 2^-21 in bfp4.
  static constexpr double kDiscarded = 0x1p-17;
  // Truncating an f32 value loses at most 1 - 2^-24 of a step.
  static constexpr double kHair = 0x1p-24;

  double truncated_;
  double rounded_;
  double saturates_from_;
};

/// Whether `value` is a NaN with so small a payload that packing leaves the bits of an infinity.
inline bool packs_as_infinity(float value, const FloatFormat& format) {
  const std::uint32_t payload = std::bit_cast<std::uint32_t>(value) & 0x7FFFFF;
  return std::isnan(value) && payload < 0x1p23 * format.epsilon();
}

}  // namespace opsweep::elementwise
