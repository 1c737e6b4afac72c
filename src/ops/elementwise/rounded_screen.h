#pragma once

#include "judge/judge.h"
#include "ops/elementwise/contract.h"

namespace opsweep::elementwise {

/// A fast path for a large unary operator in 16 bits, which evaluates each distinct input once. If
/// every element is rounded correctly, it meets every bound and has no bias. Then this gives the
/// judge the worst error, but not the closest elements, and returns true.
bool pass_if_rounded(const Contract& contract, const Call& call, Judge& judge);

}  // namespace opsweep::elementwise
