#include "replay/own_lines.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "ops/operator.h"
#include "support/text.h"

namespace opsweep::replay {
namespace {

bool starts_with_setting(std::string_view text) {
  const std::size_t equals = text.substr(0, 80).find('=');
  const std::string_view key = trim(text.substr(0, equals));
  return equals != std::string_view::npos && !key.empty() &&
         key.find_first_of(" \t") == std::string_view::npos;
}

// A mistyped operator, or one that we lack, must not pass for other text. Short names are too close
// to ordinary words for a changed letter to count.
bool resembles_operator(const std::string& word) {
  constexpr std::size_t kLongEnough = 6;
  return word.ends_with("_bw") || std::ranges::any_of(operators(), [&](const auto& op) {
           const std::string& name = op->name();
           return std::ranges::is_permutation(name, word) ||
                  (name.size() >= kLongEnough && word.size() <= name.size() + 1 &&
                   edit_distance(name, word) == 1);
         });
}

// Removes the first case from the text, with all that comes before it.
std::optional<std::string> take_case(std::string_view& text) {
  for (const std::string_view word : split(text, " \t'\"`")) {
    if (word.empty()) continue;
    const std::size_t start = word.data() - text.data();
    const std::string_view rest = text.substr(start);
    if (!starts_with_setting(rest.substr(word.size())) || !resembles_operator(lower_case(word)))
      continue;
    if (text.find(" --set") != std::string_view::npos) throw Error("--set is not replayed");
    const char before = start == 0 ? ' ' : text[start - 1];
    const bool is_quoted = before != ' ' && before != '\t';
    const std::size_t end = is_quoted ? rest.find(before) : std::min(rest.find(" --"), rest.size());
    if (end == std::string_view::npos) throw Error("the case's quote is not closed");
    text = rest.substr(end + (is_quoted ? 1 : 0));
    return std::string(rest.substr(0, end));
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> find_case_lines(std::string_view text) {
  if (text.starts_with('{')) {
    const auto json = nlohmann::json::parse(text, nullptr, false);
    if (json.is_object() && json.contains("case") && json["case"].is_string()) {
      return {json["case"].get<std::string>()};
    }
  }
  text = trim(text.substr(0, text.find(" #")));
  if (std::ranges::count(operators(), lower_case(text), &Operator::name) > 0)
    return {std::string(text)};
  std::vector<std::string> lines;
  while (std::optional<std::string> line = take_case(text)) lines.push_back(std::move(*line));
  return lines;
}

}  // namespace opsweep::replay
