#pragma once

#include "execute/verdict.h"

namespace opsweep::shrinking {

/// Whether `candidate` is a failure of the same kind as `original`, and nothing shows it to have
/// another cause. A smaller case has less evidence, so lack of a finding alone proves little.
bool fails_alike(const Verdict& original, const Verdict& candidate);

}  // namespace opsweep::shrinking
