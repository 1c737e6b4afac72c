#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace opsweep {

using Row = std::vector<std::string>;

/// Aligned columns under a header. Columns of numbers are aligned to the right.
std::string format_table(const Row& header, const std::vector<Row>& rows);

/// Text from a backend or a file, with no control character left to act on a terminal. Each line
/// after the first starts with `indent`.
std::string printable(std::string_view text, std::string_view indent = {});

}  // namespace opsweep
