#include "opsweep/dtype.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "support/text.h"

namespace opsweep {
namespace {

const NameTable<DType>& dtype_names() {
  static const NameTable<DType> table = [] {
    std::vector<NameTable<DType>::Entry> entries;
    for (int number = 0; number < kDTypeCount; ++number) {
      const auto dtype = static_cast<DType>(number);
      for (const std::string_view name : split(info_of(dtype).names, " ")) {
        entries.emplace_back(name, dtype);
      }
    }
    return NameTable<DType>("dtype", std::move(entries));
  }();
  return table;
}

}  // namespace

std::string_view to_string(DType dtype) { return dtype_names().name(dtype); }

DType parse_dtype(std::string_view text) { return dtype_names().parse(text); }

std::optional<DType> find_dtype(std::string_view text) { return dtype_names().find(text); }

int element_bits(DType dtype) { return info_of(dtype).bits; }

double FloatFormat::round(double value) const {
  if (std::isnan(value)) return value;
  const double step = ulp(value);
  const double rounded = std::nearbyint(value / step) * step;
  if (rounded == 0 && !has_negative_zero) return 0;
  if (std::abs(rounded) <= max_finite) return rounded;
  return has_infinity ? std::copysign(HUGE_VAL, value) : NAN;
}

FloatFormat float_format(DType dtype) {
  if (is_integral(dtype)) throw Error(fmt::format("{} is not a floating type", to_string(dtype)));
  return info_of(dtype).format;
}

}  // namespace opsweep
