#pragma once

#include <string_view>
#include <vector>

#include "plan/suite.h"

namespace opsweep {

/// The one suite of a default sweep that runs only when it is named.
inline constexpr std::string_view kHugeSuite = "huge";

/// A case that takes more, as `work_of` counts, runs after the others.
inline constexpr double kLargeWork = 1 << 22;

/// The operator's own suites, and those that are generated from its SweepSpace. The latter make
/// their cases only when they are asked for. docs/reference/sweeps.md says what each holds.
std::vector<Suite> default_sweep(const Operator& op);

}  // namespace opsweep
