#include "opsweep/dtype.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "support/text.h"

namespace opsweep {
namespace {

const NameTable<DType>& dtype_names() {
  using enum DType;
  static const NameTable<DType> table(
      "dtype", {{"f64", f64},        {"f32", f32},        {"f16", f16},        {"bf16", bf16},
                {"bfp8", bfp8},      {"bfp4", bfp4},      {"bool", boolean},   {"i8", i8},
                {"u8", u8},          {"i16", i16},        {"i32", i32},        {"i64", i64},
                {"float64", f64},    {"fp64", f64},       {"double", f64},     {"float32", f32},
                {"fp32", f32},       {"float", f32},      {"float16", f16},    {"fp16", f16},
                {"half", f16},       {"bfloat16", bf16},  {"bfp8_b", bfp8},    {"bfp4_b", bfp4},
                {"bfloat8_b", bfp8}, {"bfloat4_b", bfp4}, {"int8", i8},        {"uint8", u8},
                {"int16", i16},      {"int32", i32},      {"int64", i64},      {"c64", c64},
                {"c128", c128},      {"complex64", c64},  {"complex128", c128}});
  return table;
}

}  // namespace

std::string_view to_string(DType dtype) { return dtype_names().name(dtype); }

DType parse_dtype(std::string_view text) { return dtype_names().parse(text); }

int element_bits(DType dtype) {
  using enum DType;
  switch (dtype) {
    case c128: return 128;
    case c64:
    case f64:
    case i64: return 64;
    case f32:
    case i32: return 32;
    case f16:
    case bf16:
    case i16: return 16;
    case bfp4: return 4;
    default: return 8;
  }
}

double FloatFormat::epsilon() const { return 1 / static_cast<double>(1ULL << (precision - 1)); }

double FloatFormat::ulp(double value) const {
  constexpr std::uint64_t kExponentField = 0x7FF0000000000000;
  const auto binade = std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) & kExponentField);
  return std::max(binade, min_normal) * epsilon();
}

double FloatFormat::round(double value) const {
  if (!std::isfinite(value)) return value;
  const double step = ulp(value);
  const double rounded = std::nearbyint(value / step) * step;
  if (std::abs(rounded) <= max_finite) return rounded;
  return std::copysign(std::numeric_limits<double>::infinity(), value);
}

FloatFormat float_format(DType dtype) {
  switch (real_type(dtype)) {
    case DType::f64: return {53, 0x1p-1022, std::numeric_limits<double>::max()};
    case DType::f32: return {24, 0x1p-126, 0x1.FFFFFEp127};
    case DType::f16: return {11, 0x1p-14, 65504};
    case DType::bf16: return {8, 0x1p-126, 0x1.FEp127};
    case DType::bfp8: return {7, 0x1p-126, 0x1.FCp127};
    case DType::bfp4: return {3, 0x1p-126, 0x1.Cp127};
    default: throw Error(fmt::format("{} is not a floating type", to_string(dtype)));
  }
}

}  // namespace opsweep
