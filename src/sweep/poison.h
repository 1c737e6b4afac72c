#pragma once

#include <cstdint>

#include "opsweep/geometry.h"

/// What memory holds where a backend must not read it, or has yet to write it.
namespace opsweep {

// Outputs start as NaN. Where NaN may be the right answer, they start as a huge negative number.
inline constexpr std::uint8_t kNanPoison = 0xFF;
inline constexpr std::uint8_t kFinitePoison = 0xF7;

/// NaN as f32, f16 and bf16. For a block float, all ones are the largest exponent and magnitude.
constexpr std::uint16_t padding_poison(DType dtype) {
  return is_block_float(dtype) ? 0xFFFF : 0x7FDE;
}

/// Gaps between strided elements count too.
inline bool has_padding(const Geometry& geometry) {
  return geometry.total_bytes() > storage_bytes(geometry.dtype(), geometry.size());
}

}  // namespace opsweep
