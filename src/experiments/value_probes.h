#pragma once

#include "experiments/laboratory.h"

namespace opsweep::experiments {

/// Tests a range of values: tries those around and beyond each end, and those outside it alone.
/// Returns a case that holds nothing but wrong values, if that fails, and otherwise the specimen.
/// Its variants then keep the values whatever their shape.
Case probe_values(Laboratory& laboratory, const Case& specimen, const ValueRange& range);

}  // namespace opsweep::experiments
