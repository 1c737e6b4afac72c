#pragma once

#include <string>
#include <vector>

#include "explain/causes.h"
#include "store/store.h"

namespace opsweep {

/// A file with rules for each cause, whose limits just cover its failures. It is refused until a
/// person has written the reasons.
std::string draft_known_rules(const Store& store, const RunRecord& run,
                              const std::vector<Cause>& causes);

}  // namespace opsweep
