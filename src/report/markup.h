#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "report/table.h"

namespace opsweep {

/// A Markdown or reStructuredText document, built block by block from plain text.
class Markup {
 public:
  enum class Language : std::uint8_t { markdown, rst };

  explicit Markup(Language language) : language_(language) {}

  void add_comment(std::string_view words);
  void add_heading(std::string_view title);
  void add_paragraph(std::string_view words);
  /// A paragraph that opens with code, which holds no backquote.
  void add_entry(std::string_view code, std::string_view words);
  void add_list(const std::vector<std::string>& items);
  /// Only the last column may hold text that is not ASCII, and the first has no empty cell. A
  /// column that is empty in every row is left out.
  void add_table(const Row& header, const std::vector<Row>& rows);

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  void add_block(std::string_view lines);
  [[nodiscard]] bool is_rst() const { return language_ == Language::rst; }
  [[nodiscard]] std::string escape(std::string_view words) const;

  Language language_;
  std::string text_;
};

}  // namespace opsweep
