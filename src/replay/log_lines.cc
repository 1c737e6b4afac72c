#include "replay/log_lines.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "replay/benchdnn.h"
#include "replay/miopen.h"
#include "support/text.h"

namespace opsweep::replay {
namespace {

// What editors and chat programs make of plain text.
constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kLookalikes{
    {{"\uFEFF", ""},
     {"\u00A0", " "},
     {"\u2013", "-"},
     {"\u2212", "-"},
     {"\u2011", "-"},
     {"\u2014", "--"}}};

std::string plain_text(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const auto* const lookalike = std::ranges::find_if(kLookalikes, [&](const auto& entry) {
      return text[0] == entry.first[0] && text.starts_with(entry.first);
    });
    if (text.starts_with("\x1b[")) {
      text.remove_prefix(std::min(text.find_first_not_of("0123456789;?", 2), text.size() - 1) + 1);
    } else if (lookalike != kLookalikes.end()) {
      plain += lookalike->second;
      text.remove_prefix(lookalike->first.size());
    } else {
      plain += text[0];
      text.remove_prefix(1);
    }
  }
  return std::string(trim(plain));
}

// The marks of sh, cmd and PowerShell.
bool ends_with_continuation(std::string_view text) {
  return text.ends_with('\\') || text.ends_with(" ^") || text.ends_with(" `");
}

// A command that was wrapped without a mark would otherwise lose its later words.
bool wraps_into(const std::string& text, std::string_view next) {
  const std::string_view word = next.substr(0, next.find_first_of(" \t"));
  const std::string lowered = lower_case(text);
  if (lowered.find("bnorm") == std::string::npos) return false;
  if (lowered.find("benchdnn") != std::string::npos) {
    return is_benchdnn_word(word) && split(text, " \t").back().starts_with('-');
  }
  const bool is_long_flag = word.starts_with("--") && word.find_first_not_of('-') == 2;
  return is_miopen_flag(word) || (is_long_flag && !is_benchdnn_word(word) &&
                                  lowered.find("miopendriver") != std::string::npos);
}

}  // namespace

std::optional<LogLine> LogLines::read_physical() {
  constexpr int kEnd = std::char_traits<char>::eof();
  std::streambuf& source = *input_.rdbuf();
  int c = source.sbumpc();
  if (c == kEnd) return std::nullopt;
  LogLine line{.number = line_feeds_ + 1};
  // A lone carriage return is where a progress bar started its line again.
  for (; c != kEnd && c != '\n' && c != '\r'; c = source.sbumpc()) {
    line.is_cut = line.text.size() == kLongestLine;
    if (!line.is_cut) line.text += static_cast<char>(c);
  }
  line_feeds_ += c == '\n' ? 1 : 0;
  line.text = plain_text(line.text);
  return line;
}

std::optional<LogLine> LogLines::read_filled() {
  std::optional<LogLine> line = read_physical();
  while (line && line->text.empty()) line = read_physical();
  return line;
}

std::optional<LogLine> LogLines::next() {
  std::optional<LogLine> line = std::exchange(ahead_, read_filled());
  while (line) {
    const bool is_marked = ends_with_continuation(line->text);
    if (is_marked) line->text.pop_back();
    if (!ahead_ || !(is_marked || wraps_into(line->text, ahead_->text))) break;
    line->is_cut |= ahead_->is_cut || line->text.size() > kLongestLine;
    // A shell echoes a continuation line after its prompt.
    if (!line->is_cut) line->text += fmt::format(" {}", trim(ahead_->text, "> "));
    ahead_ = read_filled();
  }
  return line;
}

std::vector<std::vector<std::string>> split_commands(const std::string& text) {
  std::vector<std::vector<std::string>> commands(1);
  for (const std::string_view piece : split(text, " \t")) {
    const bool ends_before = piece.find_first_of("|>&#;") == 0 || piece.starts_with("2>");
    if (ends_before) commands.emplace_back();
    std::string word(trim(piece, ";|"));
    std::erase_if(word, [](char c) { return c == '"' || c == '\'' || c == '`' || c == '\\'; });
    if (!word.empty()) commands.back().push_back(word);
    if (piece.ends_with(';')) commands.emplace_back();
  }
  return commands;
}

}  // namespace opsweep::replay
