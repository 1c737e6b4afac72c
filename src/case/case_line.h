#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "case/keys.h"

namespace opsweep {

inline constexpr std::size_t kLongestLine = 65536;

/// Text that is copied from a web page has no-break spaces. Within quotes they are part of a path.
std::string with_plain_spaces(std::string_view text);

/// The words of a case line, whose meaning has not been looked at.
struct CaseLine {
  std::string op;
  Settings settings;

  /// A value with spaces stands in quotes or brackets. Throws Error.
  static CaseLine parse(std::string_view text);
  [[nodiscard]] std::string to_string() const;
};

}  // namespace opsweep
