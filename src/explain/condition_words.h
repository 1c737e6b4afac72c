#pragma once

#include <array>
#include <string_view>

/// What the parser and the printer of conditions must agree on.
namespace opsweep {

/// In the order of Relation.
inline constexpr std::array<std::string_view, 6> kRelationSigns{"=", "!=", "<", "<=", ">", ">="};

/// A value that equals each of 1, 2, 4 and so on.
inline constexpr std::string_view kPowerOfTwo = "power_of_2";

/// A value that holds one of these stands in quotes.
inline constexpr std::string_view kWordEnds = " \t\r\n(){}[],=!<>%&|\"'";

}  // namespace opsweep
