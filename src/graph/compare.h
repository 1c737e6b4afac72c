#pragma once

#include <span>

#include "graph/reference.h"

namespace opsweep::graph {

/// Judges a finished call. It is right if it agrees with any one of the references. Throws
/// InvalidError if they do not fit its tensors, or take an index that is out of range.
Comparison compare(std::span<const Reference> references, const Call& call,
                   const Criteria& criteria);

}  // namespace opsweep::graph
