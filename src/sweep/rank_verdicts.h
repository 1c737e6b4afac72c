#pragma once

#include <vector>

#include "sweep/case.h"
#include "sweep/verdict.h"

namespace opsweep {

/// The verdict of a valid collective, from that of each rank in turn. A rank whose results were
/// not judged decides it: the gravest failure, or else a refusal. Times are the longest.
Verdict join_ranks(const Case& subject, const std::vector<Verdict>& ranks);

}  // namespace opsweep
