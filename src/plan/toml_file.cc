#include "plan/toml_file.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/text.h"

namespace opsweep {
namespace {

constexpr int kDeepestKey = 64;

// The length of the string or comment that the text starts with.
std::size_t quoted_length(std::string_view text) {
  if (text[0] == '#') return std::min(text.find('\n'), text.size());
  const bool is_long = text.starts_with(std::string(3, text[0]));
  const std::string_view quotes = text.substr(0, is_long ? 3 : 1);
  for (std::size_t i = quotes.size(); i < text.size(); ++i) {
    if (text[i] == '\\' && text[0] == '"') {
      ++i;
    } else if (text.substr(i).starts_with(quotes)) {
      return is_long ? std::min(text.find_first_not_of(text[0], i), text.size()) : i + 1;
    }
  }
  return text.size();
}

// toml++ limits the nesting of values, but recurses without limit over the parts of a dotted key.
void check_key_depth(std::string_view text, const std::string& path) {
  int dots = 0;
  for (std::size_t i = 0; i < text.size();) {
    const char c = text[i];
    if (c == '\n' || c == ',' || c == '=') dots = 0;
    if (c == '.' && ++dots >= kDeepestKey) {
      throw Error(fmt::format("{}:{}: a key is past the limit of {} parts", path,
                              1 + std::ranges::count(text.substr(0, i), '\n'), kDeepestKey));
    }
    i += c == '"' || c == '\'' || c == '#' ? quoted_length(text.substr(i)) : 1;
  }
}

// First of all, since a later format may have keys that this version would call unknown.
void check_format(const toml::table& root, const std::string& path, std::int64_t latest) {
  for (const auto& [key, node] : root) {
    if (lower_case(key.str()) != "format") continue;
    const std::int64_t format = node.value<std::int64_t>().value_or(0);
    if (format >= 1 && format <= latest) continue;
    throw Error(fmt::format(
        "{}:{}: this version of opsweep reads format {}{}", path, node.source().begin.line, latest,
        format > latest ? ", and this file is in a later format" : ", written as format = 1"));
  }
}

}  // namespace

toml::table parse_toml(std::string_view text, const std::string& path, std::int64_t latest_format) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw Error(fmt::format("{} is UTF-16; save it as UTF-8", path));
  }
  check_key_depth(text, path);
  try {
    toml::table root = toml::parse(text, path);
    check_format(root, path, latest_format);
    return root;
  } catch (const toml::parse_error& error) {
    throw Error(fmt::format("{}:{}: {}", path, error.source().begin.line, error.description()));
  }
}

}  // namespace opsweep
