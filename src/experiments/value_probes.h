#pragma once

#include "experiments/laboratory.h"

namespace opsweep::experiments {

/// Tests a range of values: tries those around and beyond each end, and those outside it alone.
/// Returns a failing case that holds nothing but wrong values, which its variants keep whatever
/// their shape. Nothing if those values alone pass.
std::optional<Case> probe_values(Laboratory& laboratory, const Case& specimen,
                                 const ValueRange& range);

}  // namespace opsweep::experiments
