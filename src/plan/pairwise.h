#pragma once

#include <functional>
#include <vector>

#include "ops/sweep_space.h"

namespace opsweep {

/// Offers combinations of one alternative from each axis, until each two alternatives have met in
/// one that `take` accepted, or have been refused several times. They are the same on every
/// machine, and about as many as the two longest axes make.
void cover_pairs(const std::vector<Alternatives>& axes,
                 const std::function<bool(const Settings&)>& take);

}  // namespace opsweep
