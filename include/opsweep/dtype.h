#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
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
  e4m3,
  e5m2,
  e4m3fnuz,
  e5m2fnuz,
  e8m0,
  mxfp8,
  mxfp4,
  nvfp4,
};

/// For loops over all types, whose numbers count from zero.
inline constexpr int kDTypeCount = static_cast<int>(DType::nvfp4) + 1;

/// The grid of values that a floating type can hold.
struct FloatFormat {
  int precision;  ///< significand bits, the leading one included
  double min_normal;
  double max_finite;
  /// If not, as in fp8 e4m3, what overflows becomes NaN.
  bool has_infinity = true;
  bool has_negative_zero = true;

  /// The gap between 1 and the next value.
  [[nodiscard]] double epsilon() const {
    return std::bit_cast<double>(static_cast<std::uint64_t>(1024 - precision) << 52);
  }
  /// The gap between neighbouring values at `value`. It keeps growing past `max_finite`.
  [[nodiscard]] double ulp(double value) const {
    constexpr std::uint64_t kExponentField = 0x7FF0000000000000;
    const auto binade = std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) & kExponentField);
    return std::max(binade, min_normal) * epsilon();
  }
  /// Rounds to nearest, ties to even.
  [[nodiscard]] double round(double value) const;
};

enum class DTypeKind : std::uint8_t {
  floating,
  complex,
  signed_integer,
  unsigned_integer,
  boolean
};

/// What fills memory that a kernel must not read, or has yet to write.
struct PoisonBits {
  /// Repeated, this byte is a NaN, if the type has one.
  std::uint8_t nan = 0xFF;
  /// Repeated, this byte is a finite value that few results have.
  std::uint8_t finite = 0xF7;
  /// For padding: another NaN, or for a block float the largest exponent and magnitude.
  std::uint16_t padding = 0x7FDE;
};

/// All that is known of a type, apart from how its elements are converted.
struct DTypeInfo {
  /// Its name and then its aliases, with spaces between them.
  const char* names;
  DTypeKind kind;
  /// Of one element, not counting a shared exponent or scale.
  int bits;
  /// DLPack's type code.
  std::uint8_t dlpack_code;
  /// As a .npy file spells it, or empty.
  const char* npy_code;
  /// For a block float, that of the largest element of a block; for a complex type, of each part.
  FloatFormat format{};
  /// How many neighbours in a row share an exponent or a scale.
  int block_elements = 1;
  bool needs_tiles = false;
  PoisonBits poison{};
  /// For a type that has scales.
  DType scale_type = DType::e8m0;
};

namespace detail {

/// The table of types. The compiler refuses a type that has no row.
constexpr DTypeInfo row_of(DType dtype) {
  using enum DTypeKind;
  constexpr FloatFormat kDouble{53, 0x1p-1022, 0x1.FFFFFFFFFFFFFp1023};
  constexpr FloatFormat kSingle{24, 0x1p-126, 0x1.FFFFFEp127};
  constexpr PoisonBits kDoublePoison{0xFF, 0xF7, 0x7FFE};
  constexpr PoisonBits kBlockPoison{0xFF, 0xF7, 0xFFFF};
  constexpr PoisonBits kBytePoison{0xFF, 0xF7, 0x7F7F};
  constexpr PoisonBits kFnuzPoison{0x80, 0xF7, 0x8080};
  // clang-format off
  switch (dtype) {
    case DType::f64: return {"f64 float64 fp64 double", floating, 64, 2, "f8", kDouble,
                             1, false, kDoublePoison};
    case DType::f32: return {"f32 float32 fp32 float", floating, 32, 2, "f4", kSingle};
    case DType::f16: return {"f16 float16 fp16 half", floating, 16, 2, "f2", {11, 0x1p-14, 65504}};
    case DType::bf16: return {"bf16 bfloat16", floating, 16, 4, "V2", {8, 0x1p-126, 0x1.FEp127}};
    case DType::bfp8: return {"bfp8 bfp8_b bfloat8_b", floating, 8, 3, "", {7, 0x1p-126, 0x1.FCp127},
                              16, true, kBlockPoison};
    case DType::bfp4: return {"bfp4 bfp4_b bfloat4_b", floating, 4, 3, "", {3, 0x1p-126, 0x1.Cp127},
                              16, true, kBlockPoison};
    case DType::boolean: return {"bool", boolean, 8, 6, "b1"};
    case DType::i8: return {"i8 int8", signed_integer, 8, 0, "i1"};
    case DType::u8: return {"u8 uint8", unsigned_integer, 8, 1, "u1"};
    case DType::i16: return {"i16 int16", signed_integer, 16, 0, "i2"};
    case DType::i32: return {"i32 int32", signed_integer, 32, 0, "i4"};
    case DType::i64: return {"i64 int64", signed_integer, 64, 0, "i8"};
    case DType::c64: return {"c64 complex64", complex, 64, 5, "c8", kSingle};
    case DType::c128: return {"c128 complex128", complex, 128, 5, "c16", kDouble,
                              1, false, kDoublePoison};
    case DType::e4m3: return {"e4m3 e4m3fn float8_e4m3fn fp8 fp8_e4m3 f8e4m3fn f8_e4m3", floating, 8,
                              10, "V1", {4, 0x1p-6, 448, false}, 1, false, kBytePoison};
    case DType::e5m2: return {"e5m2 float8_e5m2 bf8 fp8_e5m2 f8e5m2 f8_e5m2", floating, 8,
                              12, "f1", {3, 0x1p-14, 57344}, 1, false, kBytePoison};
    case DType::e4m3fnuz: return {"e4m3fnuz float8_e4m3fnuz fp8_e4m3fnuz f8e4m3fnuz", floating, 8,
                                  11, "V1", {4, 0x1p-7, 240, false, false}, 1, false, kFnuzPoison};
    case DType::e5m2fnuz: return {"e5m2fnuz float8_e5m2fnuz fp8_e5m2fnuz f8e5m2fnuz", floating, 8,
                                  13, "V1", {3, 0x1p-15, 57344, false, false}, 1, false, kFnuzPoison};
    case DType::e8m0: return {"e8m0 e8m0fnu float8_e8m0fnu ue8m0 f8e8m0fnu", floating, 8,
                              14, "V1", {1, 0x1p-127, 0x1p127, false, false}, 1, false, kBlockPoison};
    case DType::mxfp8: return {"mxfp8 mxfp8_e4m3 mxf8", floating, 8, 10, "", {4, 0x1p-126, 0x1.Cp127},
                               32, false, kBlockPoison};
    case DType::mxfp4: return {"mxfp4 mxfp4_e2m1 mxf4", floating, 4, 17, "", {2, 0x1p-126, 0x1.8p127},
                               32, false, kBlockPoison};
    case DType::nvfp4: return {"nvfp4 nvfp4_e2m1 nvf4", floating, 4, 17, "", {2, 0x1p-6, 2688, false},
                               16, false, kBlockPoison, DType::e4m3};
  }
  // clang-format on
  return {"?", boolean, 8, 3, ""};
}

inline constexpr auto kDTypeRows = [] {
  std::array<DTypeInfo, kDTypeCount> rows{};
  for (int i = 0; i < kDTypeCount; ++i) rows[i] = row_of(static_cast<DType>(i));
  return rows;
}();

}  // namespace detail

constexpr const DTypeInfo& info_of(DType dtype) {
  return detail::kDTypeRows[static_cast<std::size_t>(dtype)];
}

std::string_view to_string(DType dtype);

/// Reads a name or a usual alias ("float32", "bfloat8_b") in any letter case. Throws Error.
DType parse_dtype(std::string_view text);
/// Likewise, but nothing for an unknown name.
std::optional<DType> find_dtype(std::string_view text);

/// Bits of one element, not counting a block float's shared exponent.
int element_bits(DType dtype);

/// One for a type whose elements share no exponent.
constexpr std::int64_t block_elements(DType dtype) { return info_of(dtype).block_elements; }
constexpr bool is_block_float(DType dtype) { return block_elements(dtype) > 1; }
/// A block float that keeps its elements in one buffer, and a scale for each block in a second.
constexpr bool has_scales(DType dtype) {
  return is_block_float(dtype) && !info_of(dtype).needs_tiles;
}
/// The fp8 types, e8m0 and the types that have scales. A backend gets only those that it claims.
constexpr bool is_narrow_format(DType dtype) { return dtype >= DType::e4m3; }
/// Real floating types only.
constexpr bool is_floating(DType dtype) { return info_of(dtype).kind == DTypeKind::floating; }
constexpr bool is_complex(DType dtype) { return info_of(dtype).kind == DTypeKind::complex; }
/// Integers and bool.
constexpr bool is_integral(DType dtype) { return info_of(dtype).kind >= DTypeKind::signed_integer; }

/// The type of each part of a complex type, and any other type itself.
constexpr DType real_type(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::c64 ? DType::f32 : DType::f64;
}

/// For a block float, the format of the largest element of a block; for a complex type, that of
/// each part. Throws Error for integers and bool.
FloatFormat float_format(DType dtype);

/// For a type that has scales: e4m3 or e2m1. The latter has no NaN, and always saturates.
constexpr FloatFormat element_format(DType dtype) {
  return info_of(dtype).bits == 8 ? info_of(DType::e4m3).format : FloatFormat{2, 1, 6, false};
}

}  // namespace opsweep
