#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "explain/condition.h"

namespace opsweep {

/// The numbers that a version starts with: 2, 10, 0 for "2.10.0+cpu". Nothing for a digest.
std::optional<std::vector<std::int64_t>> version_numbers(std::string_view version);

/// Such as "2.10" or ">=2.10, <2.12". A bound looks at as many numbers as it has, so "2.10" and
/// "<=2.10" both hold 2.10.1.
class VersionRange {
 public:
  /// Throws Error.
  explicit VersionRange(std::string_view text);

  /// False for a version without numbers.
  [[nodiscard]] bool contains(std::string_view version) const;

 private:
  struct Bound {
    Relation relation = Relation::equal;
    std::vector<std::int64_t> numbers;
  };

  std::vector<Bound> bounds_;
};

}  // namespace opsweep
