#pragma once

#include <string>
#include <string_view>

/// Text from a backend or a file, made to stay text in each format. Bytes that are not UTF-8 become
/// U+FFFD, and control characters are spelt out, as in `\x1b`.
namespace opsweep {

/// For an element or a quoted attribute.
std::string escape_xml(std::string_view text);

// These give one line, for a table's cell or the middle of a paragraph.
std::string escape_markdown(std::string_view text);
std::string escape_rst(std::string_view text);

/// One cell, with an apostrophe before what a spreadsheet would take for a formula.
std::string escape_csv(std::string_view text);

}  // namespace opsweep
