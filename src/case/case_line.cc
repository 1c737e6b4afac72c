#include "case/case_line.h"

#include <fmt/format.h>

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "support/text.h"

namespace opsweep {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";

constexpr std::string_view kNoBreakSpace = "\u00A0";

// Removes and returns the text up to any of the stops, and the spaces after it.
std::string_view take_until(std::string_view& text, std::string_view stops) {
  const std::string_view word = text.substr(0, text.find_first_of(stops));
  text = trim(text.substr(word.size()));
  return word;
}

std::string take_value(std::string_view key, std::string_view& text) {
  const auto unclosed = [&] { return Error(fmt::format("{}: {} is not closed", key, text[0])); };
  std::size_t end = 0;
  std::string value;
  if (text.starts_with('"') || text.starts_with('\'')) {
    std::istringstream stream{std::string(text)};
    if (!(stream >> std::quoted(value, text[0]))) throw unclosed();
    end = static_cast<std::size_t>(stream.tellg());
  } else if (text.starts_with('[') || text.starts_with('(')) {
    for (int depth = 0; end == 0 || depth > 0; ++end) {
      end = text.find_first_of("[]()", end);
      if (end == std::string_view::npos) throw unclosed();
      depth += text[end] == '[' || text[end] == '(' ? 1 : -1;
    }
    value = text.substr(0, end);
  } else {
    return std::string(take_until(text, kSpaces));
  }
  text = trim(text.substr(end));
  return value;
}

}  // namespace

std::string with_plain_spaces(std::string_view text) {
  std::string plain;
  for (char quote = '\0'; !text.empty();) {
    const bool is_space = quote == '\0' && text.starts_with(kNoBreakSpace);
    const std::size_t length =
        is_space || (quote != '\0' && text[0] == '\\' && text.size() > 1) ? 2 : 1;
    if (text[0] == quote) {
      quote = '\0';
    } else if (quote == '\0' && (text[0] == '"' || text[0] == '\'')) {
      quote = text[0];
    }
    plain += is_space ? " " : text.substr(0, length);
    text.remove_prefix(length);
  }
  return plain;
}

CaseLine CaseLine::parse(std::string_view text) {
  if (text.size() > kLongestLine) {
    throw Error(fmt::format("a case line is past the limit of {} bytes", kLongestLine));
  }
  const std::string spaced = with_plain_spaces(text);
  text = trim(spaced);
  CaseLine line{std::string(take_until(text, " \t\r\n="))};
  if (line.op.empty() || text.starts_with('=')) {
    throw Error("a case starts with its operator, as in 'elu_bw shape=4x5'");
  }
  while (!text.empty()) {
    const std::string_view key = take_until(text, " \t\r\n=");
    if (key.empty() || !text.starts_with('=')) {
      throw Error(fmt::format("expected key=value, but found '{}'", key.empty() ? text : key));
    }
    text = trim(text.substr(1));
    line.settings.emplace_back(key, take_value(key, text));
  }
  return line;
}

std::string CaseLine::to_string() const {
  std::string text = op;
  for (const auto& [key, value] : settings) {
    const bool is_path = value.find_first_of(" \t\r\n\"'(") != std::string::npos ||
                         value.find(kNoBreakSpace) != std::string::npos ||
                         (value.starts_with('[') && !value.ends_with(']'));
    text += fmt::format(" {}={}", key,
                        is_path ? (std::ostringstream() << std::quoted(value)).str() : value);
  }
  return text;
}

}  // namespace opsweep
