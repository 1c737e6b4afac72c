#pragma once

#include <functional>
#include <string>
#include <vector>

#include "store/store.h"
#include "triage/causes.h"

namespace opsweep {

/// A file with a rule for each cause, which is refused until a person has written the reasons.
/// `lines_of` gives the cases of a cause that no condition fits.
std::string draft_known_rules(
    const RunRecord& run, const std::vector<Cause>& causes,
    const std::function<std::vector<std::string>(const Cause&)>& lines_of);

}  // namespace opsweep
