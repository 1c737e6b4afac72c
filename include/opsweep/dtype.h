#pragma once

#include <cstdint>
#include <string_view>

namespace opsweep {

/// The numbers are part of the C backend interface.
enum class DType : std::uint8_t {
  f64,
  f32,
  f16,
  bf16,
  bfp8,
  bfp4,
  boolean,
  i8,
  u8,
  i16,
  i32,
  i64,
  c64,
  c128,
};

std::string_view to_string(DType dtype);

/// Reads a name or a usual alias ("float32", "bfloat8_b") in any letter case. Throws Error.
DType parse_dtype(std::string_view text);

/// Bits of one element, not counting a block float's shared exponent.
int element_bits(DType dtype);

constexpr bool is_block_float(DType dtype) { return dtype == DType::bfp8 || dtype == DType::bfp4; }
/// Real floating types only.
constexpr bool is_floating(DType dtype) { return dtype <= DType::bfp4; }
constexpr bool is_complex(DType dtype) { return dtype == DType::c64 || dtype == DType::c128; }

/// The type of each part of a complex type, and any other type itself.
constexpr DType real_type(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::c64 ? DType::f32 : DType::f64;
}

/// The grid of values that a floating type can hold.
struct FloatFormat {
  int precision;  ///< significand bits, the leading one included
  double min_normal;
  double max_finite;

  /// The gap between 1 and the next value.
  [[nodiscard]] double epsilon() const;
  /// The gap between neighbouring values at `value`. It keeps growing past `max_finite`.
  [[nodiscard]] double ulp(double value) const;
  /// Rounds to nearest, ties to even, and overflows to infinity.
  [[nodiscard]] double round(double value) const;
};

/// For a block float, the format of the largest element of a block; for a complex type, that of
/// each part. Throws Error for integers and bool.
FloatFormat float_format(DType dtype);

}  // namespace opsweep
