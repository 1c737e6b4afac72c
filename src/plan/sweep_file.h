#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "plan/suite.h"

namespace opsweep {

/// The suites of a sweep file's text; docs/reference/sweeps.md has the format. Throws Error, with
/// the path and the line.
std::vector<Suite> parse_sweep(std::string_view text, const std::string& path,
                               const Registry& operators);

std::vector<Suite> read_sweep_file(const std::string& path, const Registry& operators);

}  // namespace opsweep
