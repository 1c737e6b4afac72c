#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace opsweep::replay {

/// opsweep's own case lines in a line of a log: as typed, after a prefix, within commands, or as
/// JSON. One whose operator is mistyped is among them. Throws Error for one that cannot be taken.
std::vector<std::string> find_case_lines(std::string_view text);

}  // namespace opsweep::replay
