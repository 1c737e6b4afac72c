#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace opsweep {

/// One of several shares of a plan, whose sizes differ by one case at most.
struct Part {
  static constexpr std::int64_t kMostParts = 100'000;

  /// From 1.
  std::int64_t index = 1;
  std::int64_t count = 1;

  /// Reads "I/N". Throws Error.
  static Part parse(std::string_view text);

  /// Whether the case at that position in the plan, counted from 1, belongs to it.
  [[nodiscard]] bool holds(std::int64_t position) const;
  [[nodiscard]] std::string to_string() const;
};

}  // namespace opsweep
