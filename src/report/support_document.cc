#include "report/support_document.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <ostream>

#include "report/output_file.h"
#include "support/files.h"
#include "support/text.h"

namespace opsweep {
namespace {

constexpr std::uintmax_t kLongestDocument = 64 << 20;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

std::string_view without_mark(std::string_view text) {
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

// Removes the first line from the text, and returns it with its ending.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
  text.remove_prefix(line.size());
  return line;
}

std::string_view without_trailing_space(std::string_view line) {
  return line.substr(0, line.find_last_not_of(" \t\r\n") + 1);
}

struct Marker {
  bool begins = false;
  SupportFormat format = SupportFormat::markdown;
  std::string_view indent;
  std::vector<std::string> patterns;
};

std::optional<Marker> read_marker(std::string_view line) {
  Marker marker{.indent = line.substr(0, line.find_first_not_of(" \t"))};
  line = trim(line);
  if (line.starts_with("<!--") && line.substr(4).ends_with("-->")) {
    line = line.substr(4, line.size() - 7);
  } else if (line.starts_with(".. ")) {
    line.remove_prefix(3);
    marker.format = SupportFormat::rst;
  } else {
    return std::nullopt;
  }
  std::vector<std::string_view> words = split(line, " \t,");
  std::erase(words, "");
  if (words.empty() || lower_case(words[0]) != "opsweep-support") return std::nullopt;
  const std::string verb = words.size() > 1 ? lower_case(words[1]) : "";
  if (verb != "begin" && verb != "end") throw Error("a marker says 'begin' or 'end'");
  marker.begins = verb == "begin";
  marker.patterns.assign(words.begin() + 2, words.end());
  return marker;
}

std::string indent_lines(std::string_view text, std::string_view indent, std::string_view ending) {
  std::string result;
  while (!text.empty()) {
    const std::string_view line = without_trailing_space(take_line(text));
    result += fmt::format("{}{}{}", line.empty() ? "" : indent, line, ending);
  }
  return result;
}

// The document as it should be, or nothing if it has no markers.
std::optional<std::string> with_fresh_regions(const std::string& path, std::string_view text,
                                              std::string_view line_ending,
                                              const MeasuredSupport& measured,
                                              const SupportRequest& request) {
  std::string fresh;
  std::int64_t begun_at = 0;
  bool has_regions = false;
  bool is_in_fence = false;
  for (std::int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = take_line(text);
    // Markers in a fenced block of Markdown are examples.
    if (trim(line).starts_with("```") && std::ranges::count(line, '`') == 3) {
      is_in_fence = !is_in_fence;
    }
    try {
      const std::optional<Marker> marker = is_in_fence ? std::nullopt : read_marker(line);
      if (marker || begun_at == 0) fresh += line;
      if (!marker) continue;
      if (marker->begins == (begun_at != 0)) {
        throw Error(marker->begins ? fmt::format("the region of line {} has not ended", begun_at)
                                   : "no region has begun");
      }
      begun_at = marker->begins ? number : 0;
      has_regions = true;
      if (!marker->begins) continue;
      const std::string tables =
          format_support(measured, marker->patterns.empty() ? request.patterns : marker->patterns,
                         {marker->format, request.has_figures, request.has_contracts, true});
      fresh += indent_lines('\n' + tables + '\n', marker->indent, line_ending);
    } catch (const Error& error) {
      throw Error(fmt::format("{}:{}: {}", path, number, error.what()));
    }
  }
  if (begun_at != 0) throw Error(fmt::format("{}:{}: this region never ends", path, begun_at));
  return has_regions ? std::optional(fresh) : std::nullopt;
}

SupportFormat format_of_file(const std::string& path) {
  const std::string ending = std::filesystem::path(path).extension();
  try {
    return parse_support_format(trim(ending, "."));
  } catch (const Error&) {
    throw Error(
        fmt::format("{} has no markers, and its ending names no format; add --format", path));
  }
}

struct FreshDocument {
  std::string text;
  bool has_regions = false;
};

FreshDocument refresh(const std::string& path, std::string_view old,
                      const MeasuredSupport& measured, const SupportRequest& request) {
  std::string_view text = without_mark(old);
  const std::string mark(old.substr(0, old.size() - text.size()));
  std::string_view rest = text;
  const std::string_view ending = take_line(rest).ends_with("\r\n") ? "\r\n" : "\n";
  if (const auto fresh = with_fresh_regions(path, text, ending, measured, request)) {
    return {mark + *fresh, true};
  }
  const SupportFormat format = request.format ? *request.format : format_of_file(path);
  const std::string tables = format_support(measured, request.patterns,
                                            {format, request.has_figures, request.has_contracts});
  return {mark + indent_lines(tables, "", ending), false};
}

std::optional<std::string> first_difference(const std::string& path, std::string_view old,
                                            std::string_view fresh) {
  constexpr std::size_t kLongestShown = 400;
  old = without_mark(old);
  fresh = without_mark(fresh);
  for (std::int64_t number = 1; !old.empty() || !fresh.empty(); ++number) {
    const std::string_view has = without_trailing_space(take_line(old));
    const std::string_view wanted = without_trailing_space(take_line(fresh));
    if (has == wanted) continue;
    return fmt::format("{}:{}: out of date\n  it has:    {}\n  measured:  {}", path, number,
                       has.substr(0, kLongestShown), wanted.substr(0, kLongestShown));
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> find_stale_line(const std::string& path, const MeasuredSupport& measured,
                                           const SupportRequest& request) {
  const std::string old = read_file(path, kLongestDocument);
  return first_difference(path, old, refresh(path, old, measured, request).text);
}

bool update_support_document(const std::string& path, const MeasuredSupport& measured,
                             const SupportRequest& request) {
  const std::string old = std::filesystem::exists(path) ? read_file(path, kLongestDocument) : "";
  const FreshDocument fresh = refresh(path, old, measured, request);
  const std::string_view content = trim(without_mark(old));
  if (!fresh.has_regions && !content.empty() && !is_support_document(content)) {
    throw Error(fmt::format(
        "{} has no markers, and opsweep did not write it; put the lines '<!-- opsweep-support "
        "begin -->' and '<!-- opsweep-support end -->' where the tables belong",
        path));
  }
  if (!first_difference(path, old, fresh.text)) return false;
  replace_file(path, [&](std::ostream& file) { file << fresh.text; });
  return true;
}

}  // namespace opsweep
