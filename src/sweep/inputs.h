#pragma once

#include <cstdint>

#include "sweep/case.h"

namespace opsweep {

/// Writes the elements of a valid case's inputs, and leaves their padding. The bits depend on the
/// case and the seed alone.
void fill_inputs(const Case& subject, std::uint64_t seed, const Call& call);

/// Whether an input may hold an infinity or NaN.
bool may_be_non_finite(const Case& subject);

}  // namespace opsweep
