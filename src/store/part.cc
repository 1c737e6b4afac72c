#include "store/part.h"

#include <fmt/format.h>

#include "opsweep/error.h"
#include "support/hash.h"
#include "support/text.h"

namespace opsweep {

Part Part::parse(std::string_view text) {
  const std::vector<std::string_view> numbers = split(text, "/");
  const auto is_number = [](std::string_view word) {
    return !word.empty() && word.find_first_not_of("0123456789") == std::string_view::npos;
  };
  if (numbers.size() == 2 && is_number(numbers[0]) && is_number(numbers[1])) {
    const Part part{parse_integer(numbers[0]), parse_integer(numbers[1])};
    if (part.index >= 1 && part.index <= part.count && part.count <= kMostParts) return part;
  }
  throw Error(
      fmt::format("a part is I/N, with I from 1 to N and N up to {}, not '{}'", kMostParts, text));
}

// Cases are dealt out in rounds. Each round starts at another part, or an axis with as many values
// as there are parts would give one part all its largest shapes.
bool Part::holds(std::int64_t position) const {
  const auto parts = static_cast<std::uint64_t>(count);
  const auto before = static_cast<std::uint64_t>(position - 1);
  const std::uint64_t start = before < parts ? 0 : scramble(before / parts) % parts;
  return (start + before) % parts == static_cast<std::uint64_t>(index - 1);
}

std::string Part::to_string() const { return fmt::format("{}/{}", index, count); }

}  // namespace opsweep
