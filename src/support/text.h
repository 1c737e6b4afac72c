#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "opsweep/error.h"

namespace opsweep {

std::string lower_case(std::string_view text);

/// Drops the given characters from both ends.
std::string_view trim(std::string_view text, std::string_view characters = " \t\r\n");

/// Splits at any of the separators, keeping empty pieces, and trims each piece.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

// These throw Error unless the whole text is one number.
std::int64_t parse_integer(std::string_view text);
double parse_real(std::string_view text);

/// Counts insertions, deletions, replacements and swaps of adjacent characters.
std::size_t edit_distance(std::string_view a, std::string_view b);

/// "unknown WHAT 'given'", with the nearest of `known` if one is near, or else the choices.
std::string unknown_name(std::string_view what, std::string_view given,
                         std::span<const std::string> known);

/// The names of an enumeration. A value's first entry is its name, and later ones are aliases.
template <class Enum>
class NameTable {
 public:
  using Entry = std::pair<std::string_view, Enum>;

  NameTable(std::string_view what, std::vector<Entry> entries)
      : what_(what), entries_(std::move(entries)) {}

  [[nodiscard]] std::string_view name(Enum value) const {
    for (const auto& [name, entry] : entries_) {
      if (entry == value) return name;
    }
    return "?";
  }

  [[nodiscard]] std::optional<Enum> find(std::string_view text) const {
    const std::string wanted = lower_case(text);
    for (const auto& [name, value] : entries_) {
      if (name == wanted) return value;
    }
    return std::nullopt;
  }

  [[nodiscard]] Enum parse(std::string_view text) const {
    if (const auto value = find(text)) return *value;
    std::vector<std::string> names;
    for (const auto& [alias, value] : entries_) {
      if (alias == name(value)) names.emplace_back(alias);
    }
    throw Error(unknown_name(what_, text, names));
  }

 private:
  std::string_view what_;
  std::vector<Entry> entries_;
};

}  // namespace opsweep
