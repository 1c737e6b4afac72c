#pragma once

#include <cmath>
#include <nlohmann/json.hpp>
#include <string>

#include "support/text.h"

/// Numbers that JSON lacks are written as "nan", "inf" and "-inf".
namespace opsweep {

inline nlohmann::ordered_json real_to_json(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
  return value;
}

inline double real_from_json(const nlohmann::ordered_json& json) {
  return json.is_string() ? parse_real(json.get<std::string>()) : json.get<double>();
}

}  // namespace opsweep
