#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "judge/comparison.h"

namespace opsweep {

/// How wrong a failure may be for a rule of known failures to cover it. Every limit must hold.
struct ErrorLimits {
  /// On the worst error, as a multiple of its bound.
  std::optional<double> bounds;
  // On the figures of WrongErrors.
  std::optional<double> absolute;
  std::optional<double> relative;
  std::optional<double> ulps;
  /// Zero, if it is left out beside one of those three.
  std::optional<double> unwritten;
  bool allows_non_finite = false;
  bool allows_overflow = false;

  [[nodiscard]] bool limits_elements() const { return absolute || relative || ulps || unwritten; }
  /// How a failure breaks the limits, such as "beyond max_ulps". One that lacks a figure breaks the
  /// limit on it.
  [[nodiscard]] std::optional<std::string> excess_of(const Comparison& failure) const;
};

/// A limit's key in a file of rules, and the figure that it limits.
struct ElementLimit {
  std::string_view key;
  std::optional<double> ErrorLimits::* limit;
  double WrongErrors::* error;
};

inline constexpr std::array<ElementLimit, 3> kElementLimits{
    {{"max_abs_error", &ErrorLimits::absolute, &WrongErrors::absolute},
     {"max_rel_error", &ErrorLimits::relative, &WrongErrors::relative},
     {"max_ulps", &ErrorLimits::ulps, &WrongErrors::ulps}}};
inline constexpr std::string_view kBoundLimit = "max_error";
inline constexpr std::string_view kUnwrittenLimit = "max_unwritten";

/// A key that admits wrong elements whose error has no size.
struct LimitSwitch {
  std::string_view key;
  bool ErrorLimits::* allows;
  bool WrongErrors::* has;
};

inline constexpr std::array<LimitSwitch, 2> kLimitSwitches{
    {{"allow_non_finite", &ErrorLimits::allows_non_finite, &WrongErrors::has_non_finite},
     {"allow_overflow", &ErrorLimits::allows_overflow, &WrongErrors::has_overflow}}};

}  // namespace opsweep
