#include "report/escaping.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "execute/verdict.h"
#include "report/table.h"
#include "support/text.h"

namespace opsweep {
namespace {

bool is_ascii(char c) { return static_cast<unsigned char>(c) < 0x80; }
bool is_letter_or_digit(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

// Valid UTF-8 in which only a line feed ends a line, and which XML 1.0 can hold.
std::string well_formed(std::string_view text) {
  std::string result = printable(text);
  if (std::ranges::all_of(result, is_ascii)) return result;
  const auto valid = nlohmann::ordered_json::parse(json_line(result)).get<std::string>();
  result.clear();
  for (std::string_view rest = valid; !rest.empty();) {
    std::size_t length = 1;
    for (const std::string_view barred : {"\u0085", "\u2028", "\u2029", "\uFFFE", "\uFFFF"}) {
      if (rest.starts_with(barred)) length = barred.size();
    }
    result += length == 1 ? rest.substr(0, 1) : "\uFFFD";
    rest.remove_prefix(length);
  }
  return result;
}

std::string as_one_line(std::string_view text) {
  const std::string valid = well_formed(text);
  std::vector<std::string_view> words = split(valid, " \t\n");
  std::erase(words, "");
  return fmt::format("{}", fmt::join(words, " "));
}

// Whether a character could start or end inline markup, or make a link, in either language.
bool is_markup(std::string_view line, std::size_t at) {
  const char before = at == 0 ? ' ' : line[at - 1];
  const char after = at + 1 == line.size() ? '\0' : line[at + 1];
  switch (line[at]) {
    case '_': return !is_letter_or_digit(before) || !is_letter_or_digit(after);
    case ':': return after != ' ';
    case '.': return line.substr(0, at).ends_with("www");
    default: return std::string_view("\\`*[]|~$@{}").find(line[at]) != std::string_view::npos;
  }
}

}  // namespace

std::string escape_xml(std::string_view text) {
  std::string result;
  for (const char c : well_formed(text)) {
    switch (c) {
      case '&': result += "&amp;"; break;
      case '<': result += "&lt;"; break;
      case '>': result += "&gt;"; break;
      case '"': result += "&quot;"; break;
      case '\n': result += "&#10;"; break;
      default: result += c;
    }
  }
  return result;
}

std::string escape_markdown(std::string_view text) {
  const std::string line = as_one_line(text);
  std::string result;
  for (std::size_t i = 0; i < line.size(); ++i) {
    // Older dialects honour no backslash before these two.
    if (line[i] == '<' || line[i] == '&') {
      result += escape_xml(line.substr(i, 1));
      continue;
    }
    if (is_markup(line, i)) result += '\\';
    result += line[i];
  }
  return result;
}

std::string escape_rst(std::string_view text) {
  const std::string line = as_one_line(text);
  if (line.empty()) return {};
  // A cell is a document of its own, which could open with a list or a directive. An escaped space
  // prevents that, and is not shown.
  const std::string first_word = line.substr(0, line.find(' '));
  const bool could_open_block =
      !is_letter_or_digit(line[0]) || first_word.ends_with('.') || first_word.ends_with(')');
  std::string result = could_open_block ? "\\ " : "";
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (is_markup(line, i)) result += '\\';
    result += line[i];
  }
  return result;
}

std::string escape_csv(std::string_view text) {
  const std::string line = as_one_line(text);
  std::string cell;
  // Where the locale splits at semicolons, a cell starts after each of those too.
  bool at_start = true;
  for (const char c : line) {
    if (at_start && (c == '=' || c == '+' || c == '-' || c == '@')) cell += '\'';
    at_start = c == ';' || (at_start && (c == ' ' || c == '"'));
    cell.append(c == '"' ? 2 : 1, c);
  }
  return cell.find_first_of(",;\"") == std::string::npos ? cell : '"' + cell + '"';
}

}  // namespace opsweep
