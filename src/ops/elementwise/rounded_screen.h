#pragma once

#include <optional>

#include "ops/elementwise/contract.h"

namespace opsweep::elementwise {

/// A quick look at a large unary operator in 16 bits. If every element is rounded correctly it
/// meets every bound and has no bias, and this gives the passing comparison, with its worst error
/// but without its closest elements. Otherwise it gives nothing, and the full judge must look.
std::optional<Comparison> pass_if_rounded(const Contract& contract, const Call& call,
                                          const Criteria& criteria);

}  // namespace opsweep::elementwise
