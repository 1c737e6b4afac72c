#include "report/markup.h"

#include <fmt/format.h>

#include <algorithm>

#include "report/escaping.h"
#include "support/text.h"

namespace opsweep {

void Markup::add_comment(std::string_view words) {
  add_block(is_rst() ? fmt::format(".. {}\n", words) : fmt::format("<!-- {} -->\n", words));
}

void Markup::add_heading(std::string_view title) {
  const std::string line = escape(title);
  add_block(is_rst() ? fmt::format("{}\n{:-<{}}\n", line, "", line.size())
                     : fmt::format("## {}\n", line));
}

void Markup::add_paragraph(std::string_view words) { add_block(escape(words) + '\n'); }

void Markup::add_entry(std::string_view code, std::string_view words) {
  add_block(fmt::format("{0}{1}{0}: {2}\n", is_rst() ? "``" : "`", code, escape(words)));
}

void Markup::add_list(const std::vector<std::string>& items) {
  std::string lines;
  for (const std::string& item : items) lines += fmt::format("- {}\n", escape(item));
  if (!lines.empty()) add_block(lines);
}

void Markup::add_table(const Row& header, const std::vector<Row>& rows) {
  // The header, the rule beneath it, then the rows.
  std::vector<Row> lines(rows.size() + 2);
  for (std::size_t column = 0; column < header.size(); ++column) {
    if (std::ranges::all_of(rows, [&](const Row& row) { return row.at(column).empty(); })) continue;
    Row cells{escape(header[column]), ""};
    for (const Row& row : rows) cells.push_back(escape(row[column]));
    // Both languages let the last column run past its rule.
    const std::size_t width = column + 1 == header.size()
                                  ? cells[0].size()
                                  : std::ranges::max(cells, {}, &std::string::size).size();
    cells[1].assign(width, is_rst() ? '=' : '-');
    for (std::size_t i = 0; i < cells.size(); ++i) {
      lines[i].push_back(fmt::format("{:<{}}", cells[i], width));
    }
  }
  if (is_rst()) {
    const Row rule = lines[1];
    lines.insert(lines.begin(), rule);
    lines.push_back(rule);
  }
  std::string table;
  for (const Row& line : lines) {
    table += is_rst() ? std::string(trim(fmt::format("{}", fmt::join(line, "  "))))
                      : fmt::format("| {} |", fmt::join(line, " | "));
    table += '\n';
  }
  add_block(table);
}

void Markup::add_block(std::string_view lines) {
  if (!text_.empty()) text_ += '\n';
  text_ += lines;
}

std::string Markup::escape(std::string_view words) const {
  return is_rst() ? escape_rst(words) : escape_markdown(words);
}

}  // namespace opsweep
