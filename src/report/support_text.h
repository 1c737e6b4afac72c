#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "report/support_table.h"

namespace opsweep {

enum class SupportFormat : std::uint8_t { markdown, rst, csv, json };

/// Reads a name or a file's ending, such as "md". Throws Error.
SupportFormat parse_support_format(std::string_view text);

/// A table, and what it was measured on.
struct MeasuredSupport {
  std::string backend;
  std::string profile;
  SupportTable table;
};

struct SupportStyle {
  SupportFormat format = SupportFormat::markdown;
  /// Whether to give counts and worst errors, which may differ from one machine to the next.
  bool has_figures = true;
  /// Whether each table follows the contracts of all the operators that have it.
  bool has_contracts = false;
  /// Whether this is part of someone's document, where a single operator needs no heading.
  bool is_region = false;
};

/// The tables of the operators that match the patterns; without any, of those that have results.
std::string format_support(const MeasuredSupport& measured,
                           const std::vector<std::string>& patterns, const SupportStyle& style);

/// Whether a file's text begins as a whole document from `format_support` does.
bool is_support_document(std::string_view text);

}  // namespace opsweep
