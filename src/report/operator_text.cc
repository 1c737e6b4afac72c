#include "report/operator_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "report/table.h"
#include "support/text.h"

namespace opsweep {
namespace {

constexpr std::size_t kColumns = 120;
constexpr std::size_t kSummaryColumn = 56;
constexpr std::size_t kSignatureIndent = 6;

// Continues the last line, and starts each further one at `indent`.
void append_words(std::string& text, const std::string& words, std::size_t indent) {
  for (const std::string_view word : split(words, " \n")) {
    const std::size_t column = text.size() - text.rfind('\n') - 1;
    if (!text.ends_with(' '))
      text += column + 1 + word.size() > kColumns ? '\n' + std::string(indent, ' ') : " ";
    text += word;
  }
}

void append_operator(std::string& text, const Signature& signature) {
  text += "\n  ";
  append_words(text, printable(signature.to_string(/*marks_scalars=*/true)), kSignatureIndent);
  if (signature.summary.empty()) return;
  const std::size_t column = text.size() - text.rfind('\n') - 1;
  text += column + 2 > kSummaryColumn ? '\n' + std::string(kSummaryColumn, ' ')
                                      : std::string(kSummaryColumn - column, ' ');
  append_words(text, printable(signature.summary), kSummaryColumn);
}

}  // namespace

std::string format_operators(const Registry& registry, std::span<const Operator* const> operators) {
  std::map<std::string_view, std::string> families;
  bool has_scalars = false;
  for (const Operator* op : operators) {
    append_operator(families[registry.heading_of(*op)], op->signature());
    has_scalars |= std::ranges::any_of(op->signature().inputs, &Input::may_be_scalar);
  }
  std::string text;
  for (const auto& [family, lines] : families)
    text += fmt::format("{}{}{}\n", text.empty() ? "" : "\n", family, lines);
  if (has_scalars) {
    text +=
        "\nAn operand marked |scalar may be a number instead of a tensor, as with b=0.3 in a case "
        "line.\n";
  }
  return text;
}

}  // namespace opsweep
