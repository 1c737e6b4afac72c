#include "known/version_range.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "explain/condition_words.h"
#include "support/text.h"

namespace opsweep {
namespace {

constexpr std::string_view kVersionCharacters = "0123456789.";
// Enough for a date, and fewer than a digest has.
constexpr std::size_t kMostDigits = 9;

}  // namespace

std::optional<std::vector<std::int64_t>> version_numbers(std::string_view version) {
  if (version.starts_with('v') || version.starts_with('V')) version.remove_prefix(1);
  const std::size_t end = version.find_first_not_of(kVersionCharacters);
  const std::vector<std::string_view> pieces = split(trim(version.substr(0, end), "."), ".");
  const bool runs_on = end != std::string_view::npos && version[end] != '+' && version[end] != '-';
  if (pieces.size() == 1 && runs_on) return std::nullopt;
  std::vector<std::int64_t> numbers;
  for (const std::string_view piece : pieces) {
    if (piece.empty() || piece.size() > kMostDigits) return std::nullopt;
    numbers.push_back(parse_integer(piece));
  }
  return numbers;
}

VersionRange::VersionRange(std::string_view text) {
  for (const std::string_view piece : split(text, ",")) {
    const std::size_t start = std::min(piece.find_first_not_of("=!<>"), piece.size());
    std::string_view sign = piece.substr(0, start);
    if (sign.empty() || sign == "==") sign = "=";
    std::string_view digits = trim(piece.substr(start));
    if (digits.ends_with(".*")) digits.remove_suffix(2);
    const auto* const relation = std::ranges::find(kRelationSigns, sign);
    const auto numbers = version_numbers(digits);
    if (relation == kRelationSigns.end() || !numbers ||
        digits.find_first_not_of(kVersionCharacters) != std::string_view::npos) {
      throw Error(fmt::format(R"('{}' is not a range such as "2.10" or ">=2.10, <2.12")", text));
    }
    bounds_.push_back({static_cast<Relation>(relation - kRelationSigns.begin()), *numbers});
  }
}

bool VersionRange::contains(std::string_view version) const {
  const auto numbers = version_numbers(version);
  return numbers && std::ranges::all_of(bounds_, [&](const Bound& bound) {
           std::vector<std::int64_t> cut = *numbers;
           cut.resize(bound.numbers.size());
           const auto order = cut <=> bound.numbers;
           // In the order of Relation.
           const std::array holds{std::is_eq(order),   std::is_neq(order), std::is_lt(order),
                                  std::is_lteq(order), std::is_gt(order),  std::is_gteq(order)};
           return holds.at(static_cast<std::size_t>(bound.relation));
         });
}

}  // namespace opsweep
