#include "known/limits.h"

#include <fmt/format.h>

#include <cmath>

namespace opsweep {

std::optional<std::string> ErrorLimits::excess_of(const Comparison& failure) const {
  if (bounds && !(failure.worst_error.value_or(HUGE_VAL) <= *bounds)) {
    return fmt::format("beyond {}", kBoundLimit);
  }
  // In a failure of these two kinds, every element is within its bound.
  if (!limits_elements() || failure.kind == Kind::position || failure.kind == Kind::bias) {
    return std::nullopt;
  }
  if (!failure.wrong_errors) return "with no measured errors to compare with the limits";
  for (const ElementLimit& each : kElementLimits) {
    const std::optional<double>& limit = this->*each.limit;
    if (limit && !(*failure.wrong_errors.*each.error <= *limit)) {
      return fmt::format("beyond {}", each.key);
    }
  }
  if (failure.wrong_errors->unwritten > unwritten.value_or(0)) {
    return fmt::format("beyond {}", kUnwrittenLimit);
  }
  for (const LimitSwitch& each : kLimitSwitches) {
    if (*failure.wrong_errors.*each.has && !(this->*each.allows)) {
      return fmt::format("on an infinity or NaN, without {}", each.key);
    }
  }
  return std::nullopt;
}

}  // namespace opsweep
