#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "kernels/cuda/launch.cuh"
#include "opsweep/dtype.h"
#include "opsweep/placement.h"

/// Converts stored floats to and from f32, bit for bit as src/tensor does on the CPU.
namespace opsweep::cuda {

/// Converts the f16 or bf16 value in the low 16 bits to f32.
OPSWEEP_DEVICE float widen(DType dtype, std::uint32_t bits) {
  if (dtype == DType::bf16) return __uint_as_float(bits << 16);
  return __half2float(__ushort_as_half(static_cast<std::uint16_t>(bits)));
}

OPSWEEP_DEVICE std::uint32_t narrow(DType dtype, float value) {
  if (dtype == DType::bf16) return __bfloat16_as_ushort(__float2bfloat16_rn(value));
  return __half_as_ushort(__float2half_rn(value));
}

/// Narrows two values with one instruction.
OPSWEEP_DEVICE std::uint32_t narrow_pair(DType dtype, float low, float high) {
  if (dtype == DType::bf16) {
    const __nv_bfloat162_raw pair = __floats2bfloat162_rn(low, high);
    return pair.x | std::uint32_t{pair.y} << 16;
  }
  const __half2_raw pair = __floats2half2_rn(low, high);
  return pair.x | std::uint32_t{pair.y} << 16;
}

/// bfp8 or bfp4, as tensor/block_float-inl.h describes them. Offsets count elements of a buffer.
struct BlockFormat {
  static constexpr int kExponentBytes = kTileElements / kBlockElements;
  int bits;

  OPSWEEP_DEVICE explicit BlockFormat(DType dtype) : bits(dtype == DType::bfp8 ? 8 : 4) {}

  [[nodiscard]] OPSWEEP_DEVICE std::uint64_t exponent_byte(std::uint64_t offset) const {
    return tile_byte(offset) + offset % kTileElements / kBlockElements;
  }
  [[nodiscard]] OPSWEEP_DEVICE std::uint64_t element_byte(std::uint64_t offset) const {
    return tile_byte(offset) + kExponentBytes + offset % kTileElements * bits / 8;
  }

  /// Takes the code from the low bits.
  [[nodiscard]] OPSWEEP_DEVICE float decode(std::uint32_t exponent, std::uint32_t code) const {
    const std::uint32_t magnitude = code & (sign() - 1);
    // The scale 2^(E - 127), which is subnormal for E = 0. For E = 255 it would overflow, so it is
    // halved and `unit` is doubled.
    const float scale = __uint_as_float(exponent == 0 ? 1U << 22 : std::min(exponent, 254U) << 23);
    const float unit = (bits == 8 ? 0x1p-6F : 0x1p-2F) * (exponent == 255 ? 2.0F : 1.0F);
    std::uint32_t value = __float_as_uint(static_cast<float>(magnitude) * unit * scale);
    if (exponent == 255 && magnitude > sign() / 2) value |= magnitude << dropped_bits();
    return __uint_as_float(value | (code & sign()) << (32 - bits));
  }

  /// A block's shared exponent is the largest of these.
  static OPSWEEP_DEVICE std::uint32_t exponent_of(float value) {
    return __float_as_uint(value) >> 23 & 0xFF;
  }

  [[nodiscard]] OPSWEEP_DEVICE std::uint32_t encode(std::uint32_t shared, float value) const {
    const std::uint32_t word = __float_as_uint(value);
    const std::uint32_t exponent = exponent_of(value);
    const std::uint32_t significand = exponent == 0 ? 0 : (word & 0x7FFFFF) | 0x800000;
    const std::uint32_t aligned = significand >> std::min(shared - exponent, 24U);
    const std::uint32_t odd = aligned >> dropped_bits() & 1;
    const std::uint32_t rounded = aligned + odd + (1U << (dropped_bits() - 1)) - 1;
    const std::uint32_t magnitude = std::min(rounded >> dropped_bits(), sign() - 1);
    return magnitude == 0 ? 0 : magnitude | (word >> 31) * sign();
  }

 private:
  [[nodiscard]] OPSWEEP_DEVICE std::uint32_t sign() const { return 1U << (bits - 1); }
  [[nodiscard]] OPSWEEP_DEVICE int dropped_bits() const { return 25 - bits; }
  [[nodiscard]] OPSWEEP_DEVICE std::uint64_t tile_byte(std::uint64_t offset) const {
    return offset / kTileElements * (kExponentBytes + kTileElements * bits / 8);
  }
};

/// For f32, f16 and bf16.
OPSWEEP_DEVICE float load_plain_float(DType dtype, const std::byte* buffer, std::int64_t offset) {
  if (dtype == DType::f32) return reinterpret_cast<const float*>(buffer)[offset];
  return widen(dtype, reinterpret_cast<const std::uint16_t*>(buffer)[offset]);
}

/// As load_plain_float, and also for block floats and bool.
OPSWEEP_DEVICE float load_float(DType dtype, const std::byte* buffer, std::int64_t offset) {
  const auto* const bytes = reinterpret_cast<const std::uint8_t*>(buffer);
  if (dtype == DType::boolean) return bytes[offset] != 0 ? 1.0F : 0.0F;
  if (!is_block_float(dtype)) return load_plain_float(dtype, buffer, offset);
  const BlockFormat format(dtype);
  const std::uint32_t codes = bytes[format.element_byte(offset)];
  return format.decode(bytes[format.exponent_byte(offset)], codes >> (offset * format.bits & 7));
}

/// For f32, f16 and bf16.
OPSWEEP_DEVICE void store_float(DType dtype, std::byte* buffer, std::int64_t offset, float value) {
  if (dtype == DType::f32) {
    reinterpret_cast<float*>(buffer)[offset] = value;
  } else {
    reinterpret_cast<std::uint16_t*>(buffer)[offset] =
        static_cast<std::uint16_t>(narrow(dtype, value));
  }
}

}  // namespace opsweep::cuda
