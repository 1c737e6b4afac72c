#include "support/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <numeric>

namespace opsweep {
namespace {

template <class Number>
Number parse_number(std::string_view text, std::string_view what) {
  std::string_view digits = trim(text);
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
  Number value{};
  const auto [end, status] = std::from_chars(digits.begin(), digits.end(), value);
  if (status == std::errc::result_out_of_range) {
    throw Error(fmt::format("'{}' is out of range", text));
  }
  if (status != std::errc{} || end != digits.end()) {
    throw Error(fmt::format("'{}' is not {}", text, what));
  }
  return value;
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), [](unsigned char c) { return std::tolower(c); });
  return result;
}

std::string_view trim(std::string_view text, std::string_view characters) {
  const std::size_t first = text.find_first_not_of(characters);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(characters) - first + 1);
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  while (true) {
    const std::size_t end = text.find_first_of(separators);
    pieces.push_back(trim(text.substr(0, end)));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + 1);
  }
}

std::int64_t parse_integer(std::string_view text) {
  return parse_number<std::int64_t>(text, "a whole number");
}

double parse_real(std::string_view text) { return parse_number<double>(text, "a number"); }

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> older(b.size() + 1);
  std::vector<std::size_t> previous(b.size() + 1);
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    older.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = previous[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, replaced});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

std::string unknown_name(std::string_view what, std::string_view given,
                         std::span<const std::string> known) {
  constexpr std::size_t kLongestShown = 80;
  constexpr std::size_t kMostChoices = 24;
  given = given.substr(0, kLongestShown);
  std::string message = fmt::format("unknown {} '{}'", what, given);
  if (known.empty()) return message;
  const std::string typed = lower_case(given);
  const std::string& nearest = *std::ranges::min_element(
      known, {}, [&](const std::string& name) { return edit_distance(typed, name); });
  const bool near = 2 * edit_distance(typed, nearest) <= std::max(typed.size(), nearest.size());
  if (near || known.size() > kMostChoices) {
    return fmt::format("{}; did you mean '{}'?", message, nearest);
  }
  return fmt::format("{}; choose from {}", message, fmt::join(known, ", "));
}

}  // namespace opsweep
